// The list of runs, and starting one.

import { get, post } from "./api.js";
import { ported, poll } from "./dom.js";
import {
  button,
  dialog,
  empty,
  field,
  h,
  heading,
  pill,
  region,
  runLink,
  searchBox,
  tabs,
  when, whose,
} from "./dom.js";

const FILTERS = [
  ["", "All"],
  ["running paused", "Open"],
  ["done", "Done"],
  ["stopped failed", "Not done"],
  ["review", "To review"],
];
let only = "";

export const RunsPage = ported(runsPage);

function runsPage({ me, signal }) {
  let words = "";
  const list = h("div");
  const show = region(list, (threads) =>
    threads.length
      ? [
          h("div.card.rows", threads.map(row)),
          threads.length >= 200 && h("p.soft.more", "These are the latest 200. Search for others."),
        ]
      : empty("No runs here", "Those that fit appear as soon as they start."),
  );
  const refresh = poll(
    signal,
    async () => show(await get("runs", { only, words })),
    () => 3000,
  );
  return [
    heading("Runs", me.agents.length > 0 && button("New run", () => start(me), "primary")),
    h(
      "div.filters",
      tabs(FILTERS, only, (value) => ((only = value), refresh())),
      searchBox("Search runs", (value) => ((words = value), refresh())),
    ),
    list,
  ];
}

function row({ id, status, task, tenant, owner, updated }) {
  return h(
    "a.row",
    { href: runLink(id) },
    h("span.state", pill(status)),
    h("bdi.what", task),
    h("bdi.soft.owner", whose(tenant, owner)),
    when(updated),
  );
}

function start(me) {
  const agent = h(
    "select",
    me.agents.map((value) => h("option", { value }, value)),
  );
  const [goal, user] = [h("textarea", { rows: 4, required: true, autofocus: true }), h("input")];
  const fields = [
    me.agents.length > 1 && field("Agent", agent),
    field("Goal", goal, "In words or, for a workflow, its input as JSON."),
    me.operator && field("For user", user, "Optional. The run uses this user's memory."),
  ];
  dialog("New run", fields, "Start", async () => {
    const { thread } = await post("start", {
      agent: agent.value,
      goal: goal.value,
      user: user.value,
    });
    location.hash = runLink(thread);
  });
}
