// English or Chinese, by the browser's language. The English text is the key of a catalogue in zh/.

import shared from "./zh/shell.js";

const preferred = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag)) ?? "en";
export const language = preferred.slice(0, 2).toLowerCase();
export const locale = preferred;

/** Gives `t("Run {number}", { number })`, which looks in a page's catalogue, then in the shell's. */
export function translator(chinese = {}) {
  const texts = new Map(language === "zh" ? Object.entries({ ...shared, ...chinese }) : []);
  return (text, values = {}) =>
    (texts.get(text) ?? text).replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}
