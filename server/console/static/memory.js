// Memory: search, review and forget.

import { get, post } from "./api.js";
import { ported, poll } from "./dom.js";
import { button, dialog, empty, h, heading, pill, region, searchBox, tabs, when, whose } from "./dom.js";

const SOURCES = new Map([
  ["user", "said by the user"],
  ["run", "learned in a run"],
  ["added", "added"],
]);
const EMPTY = {
  active: ["Nothing is remembered here", "Preferences, facts and lessons from runs appear here."],
  review: [
    "Nothing to review",
    "What outside text may have shaped waits here before any run uses it.",
  ],
};

export const MemoryPage = ported(memoryPage);

function memoryPage({ signal }) {
  const [query, list] = [{ status: "active", words: "" }, h("div")];
  const show = region(list, ({ found, status }) =>
    found.length
      ? [
          h("div.card.rows", found.map(row)),
          found.length >= 200 && h("p.soft.more", "These are the latest 200. Search for others."),
        ]
      : empty(...EMPTY[status]),
  );
  const refresh = poll(
    signal,
    async () => show({ status: query.status, found: await get("memories", query) }),
    () => 15000,
  );
  const change = async (name, fields) => (await post(name, fields), refresh());
  const ask = (more) => (Object.assign(query, more), refresh());

  function row({ id, kind, text, tenant, owner, source, status, at, free_text }) {
    const forget = () =>
      dialog(
        "Forget this?",
        h("p.prose", text),
        "Forget",
        () => change("forget", { id }),
        "danger",
      );
    const review = (label, accept) => button(label, () => change("review", { id, accept }));
    const who = whose(tenant, owner ?? "shared");
    const about = [who, SOURCES.get(source) ?? source, free_text && "outside text"]
      .filter(Boolean)
      .join(" · ");
    return h(
      "div.row.memory",
      h("span.state", pill("plain", kind)),
      h("div.what", h("p.prose", text), h("small", about, " · ", when(at))),
      h(
        "div.buttons",
        status === "review"
          ? [review("Keep", true), review("Discard", false)]
          : button("Forget", forget, "quiet"),
      ),
    );
  }

  const statuses = [
    ["active", "In use"],
    ["review", "To review"],
  ];
  return [
    heading("Memory"),
    h(
      "div.filters",
      tabs(statuses, query.status, (status) => ask({ status })),
      searchBox("Search memory", (words) => ask({ words })),
    ),
    list,
  ];
}
