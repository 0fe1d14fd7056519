// The figures of `surestep stats`, as charts and tables.

import { link, runLink, useQuery } from "./address.js";
import { Empty, Heading, Panel, Tabs } from "./controls.js";
import { count, duration, money, percent } from "./format.js";
import { locale, translator } from "./language.js";
import { useLive } from "./live.js";
import { h } from "./view.js";
import zh from "./zh/metrics.js";

const t = translator(zh);
const [POLL_MS, CATCHING_UP_MS] = [30000, 1500];
const ENDED = ["done", "partial", "undone", "stopped", "failed"];
const SPANS = [
  ["1", t("24 hours")],
  ["7", t("7 days")],
  ["30", t("30 days")],
];
const WOULD = {
  ask: t("asked a person"),
  refuse: t("refused it"),
  send_back: t("sent it back"),
  repeat: t("not run it again"),
  settle: t("held it back"),
  needs_intent: t("had a model check it"),
};

const sum = (numbers) => numbers.reduce((total, each) => total + (each ?? 0), 0);
const endedOf = ({ statuses }) => sum(ENDED.map((status) => statuses[status]));
const tenths = (value) => value?.toFixed(1) ?? "–";
const share = (value) => [
  value > 0 && h("span.track", h("i.done", { style: { width: percent(value) } })),
  percent(value),
];

export function MetricsPage() {
  const [{ days }, change] = useQuery({ days: "7" });
  const asked = { days, minutes_east: -new Date().getTimezoneOffset() };
  const pause = (stats) => (stats?.behind ? CATCHING_UP_MS : POLL_MS);
  const { data: stats, error, stale } = useLive("metrics", asked, pause);
  const behind = t("{n} threads are not counted yet.", { n: count(stats?.behind) });
  return [
    h(
      Heading,
      { title: t("Metrics") },
      h(Tabs, { options: SPANS, value: days, onChange: (days) => change({ days }) }),
    ),
    h(
      "div.stack",
      { "aria-busy": stale },
      error && h(Empty, { title: error.message }),
      stats?.behind > 0 && h("p.soft", { role: "status" }, behind),
      stats && h(Figures, { stats }),
    ),
  ];
}

function Figures({ stats }) {
  const { all } = stats;
  if (!all.runs) {
    return h(Empty, { title: t("No runs in this time") }, t("Figures appear with the first one."));
  }
  const daily = (title, partsOf, format) => h(Panel, { title }, h(Chart, { stats, partsOf, format }));
  const byStatus = (day) => [
    ...ENDED.map((status) => [status, day.statuses[status] ?? 0]),
    ["running", day.runs - endedOf(day), t("unfinished")],
  ];
  const rated = { good: count(stats.rated_good), bad: count(stats.rated_bad) };
  return [
    h(Tiles, { all }),
    h(
      "div.halves",
      daily(t("Runs a day"), byStatus, count),
      all.total_cost
        ? daily(t("Spend a day"), (day) => [["model", day.total_cost]], money)
        : daily(t("Tokens a day"), (day) => [["model", day.total_tokens]], count),
    ),
    stats.shadow.length > 0 && h(Shadow, { caught: stats.shadow }),
    h(ByType, { stats }),
    h("div.halves", h(ByTool, { stats }), h(ByStep, { stats })),
    h(
      "p.soft.more",
      t("Rated good {good}, bad {bad}.", rated),
      " ",
      stats.to_review > 0 &&
        h("a", { href: link("runs", "", { status: "review" }) }, t("{n} to review.", { n: count(stats.to_review) })),
    ),
  ];
}

function Tiles({ all }) {
  const tile = (label, value, ...notes) =>
    h(
      "div.card.tile",
      h("span.soft", label),
      h("strong", value),
      notes.filter(Boolean).map((note) => h("small", note)),
    );
  const [done, ended] = [count(all.statuses.done ?? 0), count(endedOf(all))];
  const others = ENDED.slice(1).filter((status) => all.statuses[status]);
  return h(
    "div.tiles",
    tile(
      t("Done"),
      percent(all.completion),
      t("{done} of {ended} runs that ended", { done, ended }),
      others.map((status) => `${count(all.statuses[status])} ${t(status)}`).join(", "),
    ),
    tile(
      t("Total spend"),
      money(all.unpriced && !all.total_cost ? null : all.total_cost),
      t("{n} tokens", { n: count(all.total_tokens) }),
      all.unpriced > 0 && t("Runs with no known price: {n}", { n: count(all.unpriced) }),
    ),
    tile(t("Cost a task"), money(all.cost), t("{n} tokens", { n: count(all.tokens) })),
    tile(t("Time a task"), duration(all.seconds), t("pauses not counted")),
    tile(t("Runs"), count(all.runs), t("{n} unfinished", { n: count(all.runs - endedOf(all)) })),
    tile(t("Needed a person"), percent(all.stepped_in), t("of all runs")),
    tile(t("Call accuracy"), percent(all.call_accuracy), t("right the first time")),
    tile(
      t("Step efficiency"),
      percent(all.step_efficiency),
      t("suggested budget {n}", { n: count(all.suggested_budget) }),
    ),
  );
}

/** `partsOf(day)` gives `[tone, value, name]` for each part of a day's column. */
function Chart({ stats, partsOf, format }) {
  const columns = Array.from({ length: stats.days + 1 }, (_, place) => {
    const date = new Date();
    date.setDate(date.getDate() - stats.days + place);
    const day = stats.by_day[date.toLocaleDateString("sv")];
    const parts = day ? partsOf(day) : [];
    const label = date.toLocaleDateString(locale, { month: "short", day: "numeric" });
    return { label, parts, total: sum(parts.map(([, value]) => value)) };
  });
  const most = Math.max(...columns.map(({ total }) => total)) || 1;
  const said = ({ label, total }) => `${label}: ${format(total)}`;
  const bar = ([tone, value]) => h(`i.${tone}`, { style: { height: `${(value / most) * 100}%` } });
  const legend = columns.find(({ parts }) => parts.length > 1)?.parts ?? [];
  return [
    h("small", format(most)),
    h(
      "div.chart",
      { role: "img", "aria-label": columns.map(said).join(", ") },
      columns.map((column) => h("div", { title: said(column) }, column.parts.map(bar))),
    ),
    h("div.axis", h("small", columns[0].label), h("small", columns.at(-1).label)),
    h(
      "p.legend",
      legend.map(([tone, , name]) => h("span", h(`i.${tone}`), name ?? t(tone))),
    ),
  ];
}

const Shadow = ({ caught }) =>
  h(Table, {
    title: t("In shadow mode, these rules would have acted"),
    first: t("Rule"),
    rows: caught.map((each) => [each.rule, each]),
    columns: [
      ["tool", t("Tool"), (tool) => tool || t("the whole run")],
      ["action", t("Would have"), (action, { tool }) => (tool ? WOULD[action] : t("ended it"))],
      ["times", t("Times"), count],
      ["latest", t("Latest"), (thread) => h("a", { href: runLink(thread) }, t("Open the run"))],
    ],
  });

const ByType = ({ stats }) =>
  h(Table, {
    title: t("By task type"),
    first: t("Type"),
    rows: Object.entries(stats.by_type),
    columns: [
      ["runs", t("Runs"), count],
      ["completion", t("Done"), share],
      ["step_efficiency", t("Efficiency"), percent],
      ["stepped_in", t("Person"), percent],
      ["steps", t("Steps"), tenths],
      ["cost", t("Cost a task"), money],
      ["total_cost", t("Total spend"), (cost, { unpriced }) => money(unpriced && !cost ? null : cost)],
      ["seconds", t("Time"), duration],
      ["suggested_budget", t("Step budget"), count],
    ],
  });

const ByTool = ({ stats }) =>
  h(Table, {
    title: t("By tool"),
    first: t("Tool"),
    rows: Object.entries(stats.by_tool),
    columns: [
      ["calls", t("Calls"), count],
      ["accuracy", t("Accuracy"), share],
      ["errors", t("Errors"), count],
      ["asked", t("Asked"), count],
      ["seconds", t("Time"), duration],
    ],
  });

const ByStep = ({ stats }) =>
  h(Table, {
    title: t("By step"),
    first: t("Step"),
    rows: Object.entries(stats.by_step),
    columns: [
      ["runs", t("Runs"), count],
      ["efficiency", t("Efficiency"), share],
      ["tokens", t("Tokens"), count],
      ["seconds", t("Time"), duration],
    ],
  });

/** `rows` are `[name, values]`, and `columns` are `[field, label, format]`. */
function Table({ title, first, rows, columns }) {
  const cells = (values) => columns.map(([field, , format]) => h("td", format(values[field], values)));
  const head = h("tr", [first, ...columns.map(([, label]) => label)].map((label) => h("th", label)));
  const body = rows.map(([name, values]) => h("tr", h("th", name), cells(values)));
  return h(
    Panel,
    { title },
    h("div.scrolls", { tabindex: 0 }, h("table", h("thead", head), h("tbody", body))),
  );
}
