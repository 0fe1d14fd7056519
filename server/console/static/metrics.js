// The figures of `surestep stats`, as charts and tables.

import { get } from "./api.js";
import { ported, poll } from "./dom.js";
import { count, duration, empty, h, heading, money, percent, region, tabs } from "./dom.js";

const STATUSES = ["done", "partial", "stopped", "failed", "unfinished"];
const tenths = (value) => value?.toFixed(1) ?? "–";
const share = (value) => [
  value > 0 && h("span.track", h("i.done", { style: { width: percent(value) } })),
  percent(value),
];
const TABLES = [
  [
    "By task type",
    "by_type",
    "Type",
    {
      runs: ["Runs", count],
      completion: ["Done", share],
      step_efficiency: ["Efficiency", percent],
      stepped_in: ["Person", percent],
      steps: ["Steps", tenths],
      cost: ["Cost", money],
      seconds: ["Time", duration],
      suggested_budget: ["Step budget", count],
    },
  ],
  [
    "By tool",
    "by_tool",
    "Tool",
    {
      calls: ["Calls", count],
      accuracy: ["Accuracy", share],
      errors: ["Errors", count],
      asked: ["Asked", count],
      seconds: ["Time", duration],
    },
  ],
  [
    "By step",
    "by_step",
    "Step",
    {
      runs: ["Runs", count],
      efficiency: ["Efficiency", share],
      tokens: ["Tokens", count],
      seconds: ["Time", duration],
    },
  ],
];
let days = 7;

export const MetricsPage = ported(metricsPage);

function metricsPage({ signal }) {
  const body = h("div.stack");
  const show = region(body, draw);
  const minutes_east = -new Date().getTimezoneOffset();
  const refresh = poll(
    signal,
    async () => show(await get("metrics", { days, minutes_east })),
    () => 60000,
  );
  const spans = [
    [1, "24 hours"],
    [7, "7 days"],
    [30, "30 days"],
  ];
  return [
    heading(
      "Metrics",
      tabs(spans, days, (value) => ((days = value), refresh())),
    ),
    body,
  ];
}

function draw(stats) {
  const { all } = stats;
  if (!all.runs) return empty("No runs in this time", "Figures appear with the first one.");
  const tile = (label, value, note) =>
    h("div.card.tile", h("span.soft", label), h("strong", value), h("small", note));
  const daily = (title, parts, format) =>
    h("section.card", h("h2", title), chart(stats, parts, format));
  return [
    h(
      "div.tiles",
      tile(
        "Completion",
        percent(all.completion),
        `${count(all.statuses.done ?? 0)} of ${count(all.runs - (all.statuses.unfinished ?? 0))} that ended`,
      ),
      tile(
        "Step efficiency",
        percent(all.step_efficiency),
        `suggested budget ${count(all.suggested_budget)}`,
      ),
      tile("Call accuracy", percent(all.call_accuracy), "right the first time"),
      tile("Needed a person", percent(all.stepped_in), "of all runs"),
      tile("Cost a task", money(all.cost), `${count(all.tokens)} tokens`),
      tile("Time a task", duration(all.seconds), "pauses not counted"),
    ),
    h(
      "div.halves",
      daily(
        "Runs a day",
        (day) => STATUSES.map((status) => [status, day.statuses[status] ?? 0]),
        count,
      ),
      all.cost
        ? daily("Cost a task", (day) => [["model", day.cost ?? 0]], money)
        : daily("Tokens a task", (day) => [["model", day.tokens ?? 0]], count),
    ),
    table(stats, ...TABLES[0]),
    h(
      "div.halves",
      TABLES.slice(1).map((about) => table(stats, ...about)),
    ),
    h(
      "p.soft.more",
      `Rated good ${count(stats.rated_good)}, bad ${count(stats.rated_bad)}. ${count(stats.to_review)} to review.`,
    ),
  ];
}

function chart(stats, partsOf, format) {
  const columns = Array.from({ length: stats.days + 1 }, (_, place) => {
    const date = new Date();
    date.setDate(date.getDate() - stats.days + place);
    const day = stats.by_day[date.toLocaleDateString("sv")];
    const parts = day ? partsOf(day) : [];
    return {
      label: date.toLocaleDateString([], { month: "short", day: "numeric" }),
      parts,
      sum: parts.reduce((sum, [, value]) => sum + value, 0),
    };
  });
  const most = Math.max(...columns.map(({ sum }) => sum)) || 1;
  const column = ({ label, parts, sum }) =>
    h(
      "div",
      { title: `${label}: ${format(sum)}` },
      parts.map(([kind, value]) =>
        h(`i.${kind}`, { style: { height: `${(value / most) * 100}%` } }),
      ),
    );
  const kinds = columns.find(({ parts }) => parts.length > 1)?.parts ?? [];
  return [
    h("small", format(most)),
    h(
      "div.chart",
      {
        role: "img",
        "aria-label": columns.map(({ label, sum }) => `${label}: ${format(sum)}`).join(", "),
      },
      columns.map(column),
    ),
    h(
      "div.axis",
      h("small", columns[0].label),
      h(
        "span.legend",
        kinds.map(([kind]) => h("span", h(`i.${kind}`), kind)),
      ),
      h("small", columns.at(-1).label),
    ),
  ];
}

function table(stats, title, key, first, columns) {
  const shown = Object.entries(columns);
  const row = ([name, values]) =>
    h(
      "tr",
      h("th", name),
      shown.map(([field, [, format]]) => h("td", format(values[field]))),
    );
  const titles = h(
    "tr",
    h("th", first),
    shown.map(([, [label]]) => h("th", label)),
  );
  return h(
    "section.card",
    h("h2", title),
    h(
      "div.scrolls",
      { tabindex: 0 },
      h("table", h("thead", titles), h("tbody", Object.entries(stats[key]).map(row))),
    ),
  );
}
