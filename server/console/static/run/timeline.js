// Where a run's time went. A model call or a tool call opens to show the whole of it.

import { Button, exact, Facts, Problem, Viewer } from "../controls.js";
import { count, duration, localTime, money } from "../format.js";
import { useLive } from "../live.js";
import { h, useState } from "../view.js";
import { t } from "./words.js";

const RARELY_MS = 600000;
const KINDS = { model: t("model"), tool: t("tool"), person: t("person") };
const PARTS = {
  instructions: t("instructions"),
  tools: t("tools"),
  messages: t("messages"),
  memory: t("memory"),
  summary: t("summary"),
  notes: t("notes"),
  "own turns": t("own turns"),
  results: t("results"),
};

export function Timeline({ run }) {
  const spans = run.timeline;
  if (!spans.length) return h("p.soft", t("Nothing has been called yet."));
  const worked = spans.filter(({ kind }) => kind !== "person");
  const longest = worked.reduce((most, { seconds }) => Math.max(most, seconds), 0.001);
  const legend = Object.entries(KINDS).map(([kind, name]) => h("span", h(`i.${kind}`), name));
  return [
    spans.map((span) => h(Span, { run, span, longest, key: `${span.of} ${span.seq}` })),
    h("p.legend", legend),
  ];
}

function Span({ run, span, longest }) {
  const { kind, worker, seconds, failed, at } = span;
  const [isShown, setShown] = useState(false);
  const own = kind === "person" ? t("wait for {name}", { name: span.name }) : span.name;
  const name = worker ? `${worker}: ${own}` : own;
  const width = `${Math.min(seconds / longest, 1) * 100}%`;
  const show = kind === "model" ? t("Show prompt and reply") : t("Show arguments and result");
  return h(
    "details",
    h(
      "summary.span",
      h("span.name", { title: name }, name),
      h("span.track", h(`i.${failed ? "failed" : kind}`, { style: { width } })),
      h("span.soft", duration(seconds)),
    ),
    h(
      "div.opened",
      h(Facts, { rows: [[t("Ended"), localTime(at)], ...(span.parts ? spent(span) : [])] }),
      kind !== "person" && h(Button, { kind: "link", onClick: () => setShown(true) }, show),
    ),
    isShown && h(Viewer, { title: name, onClose: () => setShown(false) }, h(Whole, { run, span })),
  );
}

function spent({ usage, parts }) {
  const sizes = Object.entries(PARTS).filter(([part]) => parts[part]);
  return [
    [t("tokens in"), count(usage.input_tokens)],
    ...sizes.map(([part, name]) => [name, t("about {n}", { n: count(parts[part]) })]),
    [t("tokens out"), count(usage.output_tokens)],
    [t("Cost"), money(usage.cost)],
  ];
}

function Whole({ run, span: { of, seq, kind } }) {
  const asked = { thread: run.thread_id, of, seq, unmasked: run.unmasked };
  const { data, error } = useLive("span", asked, RARELY_MS);
  if (!data) return error ? h(Problem, error.message) : h("p.soft", t("Loading…"));
  const part = ({ label, text }) => h("div", h("small", label), h("pre", exact(text)));
  const [prompt, rest] = [true, false].map((is) => data.parts.filter((p) => p.in_prompt === is));
  if (kind !== "model") return rest.map(part);
  return [
    h("h3", t("Prompt")),
    prompt.length ? prompt.map(part) : h("p.soft", t("Only an approver is shown a prompt.")),
    h("h3", t("The model's reply")),
    rest.map(part),
  ];
}
