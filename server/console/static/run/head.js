// What a run is, at a glance: its state, its message, its spend and its workers.

import { Button, Panel, Pill, Tabs } from "../controls.js";
import { count, duration, localTime, money, whose } from "../format.js";
import { h, useState } from "../view.js";
import { t } from "./words.js";

const [SHORT_CHARS, SHORT_LINES] = [140, 3];

export function Head({ run }) {
  const [isWhole, setWhole] = useState(false);
  const isLong = run.goal.length > SHORT_CHARS || run.goal.split("\n").length > SHORT_LINES;
  const names = [run.agent, whose(run.tenant, run.user), run.thread_id].filter(Boolean);
  const isStopping = run.stopping && run.at_work && !run.ended;
  return [
    h(
      "div.meta.about",
      h(Pill, { tone: run.standing }, isStopping ? t("stopping") : undefined),
      h("bdi.soft.names", names.join(" · ")),
      h("time.times", { datetime: run.began }, localTime(run.began)),
    ),
    h(`h1.goal.${run.is_input ? "input" : ""}.${isLong ? "long" : ""}.${isLong && !isWhole ? "clipped" : ""}`, run.goal),
    isLong &&
      h(
        Button,
        { kind: "link", onClick: () => setWhole(!isWhole) },
        isWhole ? t("Show less") : t("Show the whole message"),
      ),
  ];
}

export function Figures({ run: { usage, workers, ended } }) {
  const busy = workers.filter(({ status }) => status === "running").length;
  const figures = [
    [t("Steps"), count(usage.steps)],
    [t("Tokens"), count(usage.input_tokens + usage.output_tokens)],
    [t("Cost"), money(usage.cost)],
    [t("Time at work"), duration(usage.seconds)],
    busy > 0 && [t("Workers at work"), t("{busy} of {all}", { busy, all: workers.length })],
    ended && [t("Ended"), h("time", { datetime: ended }, localTime(ended))],
  ];
  return h(
    "dl.figures",
    figures.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function RunTabs({ run, chosen, choose }) {
  const isQueued = (number) => run.ratings.some((r) => r.run === number && !r.good && !r.reviewer);
  const tab = (goal, place) => [
    place + 1,
    h(
      "span",
      { title: goal },
      t("Run {number}", { number: place + 1 }),
      isQueued(place + 1) && h("small.concern", ` · ${t("to review")}`),
    ),
  ];
  return h("div.filters", h(Tabs, { options: run.runs.map(tab), value: chosen, onChange: choose }));
}

export function Workers({ run }) {
  const row = ({ thread, name, task, status, usage }) => {
    const tokens = count(usage.input_tokens + usage.output_tokens);
    return h(
      "li",
      { key: thread },
      h("div.meta", h("b", name), h(Pill, { tone: status })),
      h("p", task),
      h("small", t("{steps} steps · {tokens} tokens", { steps: count(usage.steps), tokens })),
    );
  };
  return h(Panel, { title: t("Workers") }, h("ul.plain-list.workers", run.workers.map(row)));
}
