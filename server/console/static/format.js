// Times, numbers and names, as the reader would write them.

import { locale, translator } from "./language.js";

const t = translator();

export const localTime = (at) =>
  new Date(at).toLocaleString(locale, { dateStyle: "medium", timeStyle: "medium" });

export function ago(at) {
  const minutes = Math.round((Date.now() - new Date(at)) / 60000);
  const size = Math.abs(minutes);
  if (size < 1) return t("now");
  if (size >= 2880) return new Date(at).toLocaleDateString(locale, { dateStyle: "medium" });
  const span = size < 60 ? t("{n} min", { n: size }) : t("{n} h", { n: Math.round(size / 60) });
  return minutes > 0 ? t("{span} ago", { span }) : t("in {span}", { span });
}

const known = (show) => (value) => (value == null ? "–" : show(value));
export const count = known((value) => Math.round(value).toLocaleString(locale));
export const percent = known((value) => `${Math.round(value * 100)}%`);
export const money = known((value) => `$${value.toFixed(value && value < 1 ? 4 : 2)}`);
export const duration = known((seconds) => {
  if (seconds < 1) return t("{n} ms", { n: Math.round(seconds * 1000) });
  if (seconds < 90) return t("{n} s", { n: seconds.toFixed(1) });
  if (seconds < 5400) return t("{n} min", { n: Math.round(seconds / 60) });
  return t("{n} h", { n: (seconds / 3600).toFixed(1) });
});

export const whose = (tenant, user) => [tenant, user].filter(Boolean).join(" / ");
