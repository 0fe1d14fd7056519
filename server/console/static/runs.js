// The list of runs, and starting one.

import { runLink } from "./address.js";
import { post } from "./api.js";
import { bound, Button, Dialog, Empty, Field, Heading, Pill, Problem, Tabs, When } from "./controls.js";
import { useDraft } from "./drafts.js";
import { count, whose } from "./format.js";
import { translator } from "./language.js";
import { useLive } from "./live.js";
import { Pager, SearchBar, TextFilter, Total, useSearch } from "./search.js";
import { h, useState } from "./view.js";
import zh from "./zh/runs.js";

const t = translator(zh);
const TABS = [
  ["", t("All")],
  ["running paused interrupted", t("Open")],
  ["done", t("Done")],
  ["partial undone stopped failed", t("Not done")],
  ["review", t("To review")],
];
const STANDINGS = "running paused interrupted done partial undone stopped failed".split(" ");

export function RunsPage({ me }) {
  const search = useSearch({ status: "", agent: "", tenant: "", unmasked: "" });
  const { query, change } = search;
  const asked = { ...search.asked, unmasked: Boolean(query.unmasked) };
  const pause = (found) => (found?.behind ? 1000 : query.words ? 10000 : 3000);
  const { data: found, error, stale } = useLive("runs", asked, pause);
  const [starting, setStarting] = useState(false);
  const tabs = h(Tabs, { options: TABS, value: query.status, onChange: (status) => change({ status }) });
  return [
    h(
      Heading,
      { title: t("Runs") },
      me.agents.length > 0 && h(Button, { kind: "primary", onClick: () => setStarting(true) }, t("New run")),
    ),
    h(
      SearchBar,
      { search, label: t("Search runs"), tabs },
      me.operator && h(TextFilter, { search, name: "tenant", label: t("Tenant") }),
      h(TextFilter, { search, name: "agent", label: t("Agent") }),
      h(StatusFilter, { search }),
    ),
    h(Problem, error?.message),
    found && h("div", { "aria-busy": stale }, h(Found, { found, search })),
    starting && h(NewRun, { me, onClose: () => setStarting(false) }),
  ];
}

function StatusFilter({ search: { query, change } }) {
  const value = STANDINGS.includes(query.status) ? query.status : "";
  return h(
    Field,
    { label: t("Status") },
    h(
      "select",
      { value, onChange: ({ target }) => change({ status: target.value }) },
      h("option", { value: "" }, "–"),
      STANDINGS.map((standing) => h("option", { value: standing }, t(standing))),
    ),
  );
}

function Found({ found, search }) {
  const { query, filters } = search;
  const onChange = ({ target }) =>
    search.change({ unmasked: target.checked ? "1" : "", page: query.page });
  const isNarrowed = filters.some((name) => name !== "unmasked");
  const why =
    (query.words || query.user) && !query.unmasked
      ? t("Masked values, such as phone numbers, are searched only while personal data is shown.")
      : t("Those that fit appear as soon as they start.");
  return [
    h(
      "div.found",
      h(Total, { found }, t("Threads: {n}", { n: count(found.total) })),
      h(
        "label.soft",
        h("input", { type: "checkbox", checked: Boolean(query.unmasked), onChange }),
        t("Show personal data"),
      ),
    ),
    found.items.length
      ? h(
          "div.card.rows",
          found.items.map((thread) => h(Row, { key: thread.id, ...thread })),
        )
      : h(Empty, { title: isNarrowed ? t("No run fits") : t("No runs yet") }, why),
    h(Pager, { search, found }),
  ];
}

function Row({ id, standing, task, excerpt, to_review, tenant, owner, updated }) {
  return h(
    "a.row",
    { href: runLink(id, to_review) },
    h("span.state", h(Pill, { tone: standing })),
    h("span.what", h("bdi", task), excerpt && h("bdi.soft.excerpt", excerpt)),
    h("bdi.soft.owner", whose(tenant, owner)),
    h(When, { at: updated }),
  );
}

function NewRun({ me, onClose }) {
  const [draft, setDraft, dropDraft] = useDraft("new run", { agent: "", goal: "", user: "" });
  const agent = me.agents.includes(draft.agent) ? draft.agent : me.agents[0];
  const field = (name) => bound(draft[name], (value) => setDraft({ ...draft, [name]: value }));
  async function onSubmit() {
    const { thread } = await post("start", { ...draft, agent });
    dropDraft();
    location.hash = runLink(thread);
  }
  return h(
    Dialog,
    { title: t("New run"), label: t("Start"), onSubmit, onClose },
    me.agents.length > 1 &&
      h(
        Field,
        { label: t("Agent") },
        h(
          "select",
          { ...field("agent"), value: agent },
          me.agents.map((value) => h("option", { value }, value)),
        ),
      ),
    h(
      Field,
      { label: t("Goal"), hint: t("In words or, for a workflow, its input as JSON.") },
      h("textarea", { ...field("goal"), rows: 4, required: true, autofocus: true }),
    ),
    me.operator &&
      h(
        Field,
        { label: t("For user"), hint: t("Optional. The run uses this user's memory.") },
        h("input", field("user")),
      ),
  );
}
