// One run, live: what it was asked, what it did and why, and what can be done about it.

import { runLink, useQuery } from "../address.js";
import { post, refresh } from "../api.js";
import { RunRequests } from "../card-list.js";
import { Button, Empty, Notice, Panel, useLasted } from "../controls.js";
import { useLive } from "../live.js";
import { Fragment, h, useEffect, useState } from "../view.js";
import { Answer } from "./answer.js";
import { Graph } from "./graph.js";
import { Figures, Head, RunTabs, Workers } from "./head.js";
import { Rating } from "./rating.js";
import { Reply } from "./reply.js";
import { Timeline } from "./timeline.js";
import { Undo, Undone } from "./undo.js";
import { Why } from "./why.js";
import { t } from "./words.js";

const [STARTING_MS, STALLED_MS, BUSY_POLL_MS, IDLE_POLL_MS] = [10000, 4000, 700, 2500];
const isBusy = (run) => !run || run.at_work || run.stopping || isDecided(run);
const isDecided = (run) => run.standing === "paused" && !run.waiting;

export function RunPage({ me, id: thread }) {
  const [query, change] = useQuery({ number: "" });
  const [unmasked, setUnmasked] = useState(false);
  const asked = { thread, number: query.number || null, unmasked };
  const pause = (run) => (isBusy(run) ? BUSY_POLL_MS : IDLE_POLL_MS);
  const { data: run, error, stale } = useLive("run", asked, pause);
  const isOverdue = useLasted(!run, STARTING_MS);
  const isStalled = useLasted(Boolean(run && isDecided(run) && !run.at_work), STALLED_MS);
  // Its cards are read apart, and must not lag behind it.
  const progress = run && [run.standing, run.waiting, run.writes.map(({ state }) => state)].join();
  useEffect(() => void (progress && refresh()), [progress]);
  if (!run) {
    const mayCome = !error || (error.status === 404 && !isOverdue);
    const latest = query.number && h("a", { href: runLink(thread) }, t("Open its latest run"));
    return h(Empty, { title: mayCome ? t("Looking for the run…") : error.message }, latest || thread);
  }
  const [isLatest, choose] = [run.run === run.runs.length, (number) => change({ number })];
  const act = (name) => () => post(name, { thread });
  const offersResume = run.may_resume && (isStalled || run.setback || !isDecided(run));
  // Until the run that was chosen has come, the one before is still drawn, and must take no click.
  const chosen = stale ? Number(query.number || run.runs.length) : run.run;
  const leaving = { inert: chosen !== run.run, "aria-busy": chosen !== run.run };
  return [
    h("div", leaving, h(Head, { run })),
    h(
      "div.heading",
      leaving,
      h(Figures, { run }),
      h(
        "div.buttons",
        h(
          Button,
          { kind: "quiet", onClick: () => setUnmasked(!unmasked) },
          unmasked ? t("Mask personal data") : t("Show personal data"),
        ),
        offersResume && h(Button, { kind: "primary", onClick: act("resume") }, t("Resume")),
        h(Undo, { run, key: run.run, onChosen: () => choose(run.run) }),
        run.may_stop &&
          h(
            Button,
            { onClick: act("stop"), disabled: run.stopping && run.at_work },
            run.stopping && run.at_work ? t("Stopping…") : t("Stop"),
          ),
      ),
    ),
    run.runs.length > 1 && h(RunTabs, { run, chosen, choose }),
    h(
      "div.columns",
      leaving,
      h(
        "div.stack",
        isLatest && h(Standstill, { run, isStalled }),
        h(Undone, { run }),
        isLatest && h(RunRequests, { thread }),
        run.answer && h(Answer, { run, key: `answer ${run.run}` }),
        h(Reply, { run, onTaken: () => choose("") }),
        run.workers.length > 0 && h(Workers, { run }),
        h(Panel, { title: t("Why") }, h(Why, { run, key: run.run })),
      ),
      h(
        "div.stack",
        h(Panel, { title: t("Path") }, h(Graph, { ...run.graph, status: run.standing })),
        h(Panel, { title: t("Timeline") }, h(Timeline, { run })),
        h(Panel, { title: t("Rating") }, h(Rating, { me, run, onChosen: () => choose(run.run) })),
      ),
    ),
  ];
}

/** Why the run is not going on, if nothing else on the page says so. */
function Standstill({ run, isStalled }) {
  const notice = (tone, title, text) => h(Notice, { tone, title }, h("p", text));
  const isUnfinished = ["paused", "interrupted", "failed"].includes(run.standing);
  if (run.works_for) {
    const link = h("a", { href: runLink(run.works_for.thread, run.works_for.run) }, t("Open it"));
    return notice("plain", t("This is a worker's part of another run"), link);
  }
  if (run.stopping && run.at_work) {
    const text = t("Nothing new is started. A write in flight cannot be cut short, so it ends first.");
    return notice("waiting", t("It was asked to stop"), text);
  }
  if (run.dead_end) return notice("bad", t("It cannot be resumed"), run.dead_end);
  if (run.hindrance && isUnfinished) {
    const kept = run.standing === "paused" && t("Decisions are kept, but nothing runs until then.");
    return notice("bad", t("It cannot go on here"), h(Fragment, run.hindrance, " ", kept));
  }
  if (run.setback && !run.at_work) return notice("bad", t("It could not go on"), run.setback);
  if (run.standing === "interrupted" && !run.at_work) {
    return notice("waiting", t("Its process went away"), t("Resume it. No write is made twice."));
  }
  const text = t("Nothing waits for a person now. Resume it.");
  return isStalled && notice("waiting", t("It has not gone on yet"), text);
}
