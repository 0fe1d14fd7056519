// One run, live: why it did what it did, its path, its timeline and its cost.

import { get, post } from "./api.js";
import { ported, poll } from "./dom.js";
import {
  button,
  count,
  dialog,
  duration,
  empty,
  field,
  fill,
  h,
  money,
  pill,
  region,
  tabs,
  toast,
} from "./dom.js";
import { graph } from "./graph.js";
import { RunRequests } from "./card-list.js";
import * as view from "./view.js";

const STARTING_MS = 10000;
const PARTS = [
  "instructions",
  "tools",
  "messages",
  "memory",
  "summary",
  "notes",
  "own turns",
  "results",
];

export const RunPage = ported(runPage);

function runPage({ me, signal, thread }) {
  const [query, opened] = [{ thread, unmasked: false, seen: "" }, Date.now()];
  const [top, waiting, end, why, path, spans, rating] = Array.from({ length: 7 }, () => h("div"));
  const panel = (title, ...body) => h("section.card", h("h2", title), body);
  const left = h("div.stack", waiting, end, panel("Why", why));
  const body = h(
    "div.columns",
    { hidden: true },
    left,
    h("div.stack", panel("Path", path), panel("Timeline", spans), panel("Rating", rating)),
  );
  const show = {
    top: region(top, head),
    end: region(end, ending),
    why: region(why, (points) => h("ol.points", points.map(point))),
    path: region(path, graph),
    spans: region(spans, timeline),
    rating: region(rating, rate),
  };
  view.render(view.h(RunRequests, { thread }), waiting);
  signal.addEventListener("abort", () => view.render(null, waiting));
  let busy = true;
  const refresh = poll(signal, update, () => (busy ? 600 : 2500));
  const change = async (name, more) => {
    const done = await post(name, { thread, ...more });
    refresh();
    return done;
  };

  async function update() {
    let run;
    try {
      run = await get("run", query);
    } catch (error) {
      if (![404, 422].includes(error.status)) throw error;
      busy = body.hidden && Date.now() - opened < STARTING_MS;
      body.hidden = true;
      query.seen = "";
      return show.top({ missing: busy ? "Looking for the run…" : error.message });
    }
    if (!run) return;
    const { points, timeline, requests, graph, ratings, version, answer, reason, ...rest } = run;
    [query.seen, busy, body.hidden] = [
      version,
      run.status === "running" || (run.status === "paused" && !requests.length),
      false,
    ];
    show.top({
      ...rest,
      unmasked: query.unmasked,
      may_resume: run.may_resume,
    });
    show.end({ answer, reason, status: run.status });
    show.why(points);
    show.path({ ...graph, status: run.status });
    show.spans(timeline);
    show.rating({ ratings, number: run.run });
  }

  function head(run) {
    if (run.missing) return empty(run.missing, thread);
    const { usage } = run;
    const figures = {
      Steps: count(usage.steps),
      Tokens: count(usage.input_tokens + usage.output_tokens),
      Cost: money(usage.cost),
      Time: duration(usage.seconds),
    };
    const numbers = Array.from({ length: run.runs }, (_, place) => [place + 1, `Run ${place + 1}`]);
    const ask = (more) => (Object.assign(query, more), refresh());
    return [
      h(
        "div.meta",
        pill(run.status),
        h("span.soft", [run.agent, run.user, thread].filter(Boolean).join(" · ")),
      ),
      h("h1.goal", run.goal),
      h(
        "div.heading",
        h(
          "dl.figures",
          Object.entries(figures).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
        ),
        h(
          "div.buttons",
          button(
            run.unmasked ? "Mask personal data" : "Show personal data",
            () => ask({ unmasked: !run.unmasked }),
            "quiet",
          ),
          run.may_resume && button("Resume", () => change("resume")),
          run.may_undo.length > 0 && button("Undo", () => undo(run)),
          run.may_stop && button("Stop", () => change("stop")),
        ),
      ),
      run.runs > 1 &&
        h(
          "div.filters",
          tabs(numbers, run.run, (number) => ask({ number })),
        ),
    ];
  }

  function undo(run) {
    const writes = [
      h("p", "These writes are reversed, newest first."),
      h(
        "ul",
        run.may_undo.map((text) => h("li", h("code", text))),
      ),
    ];
    const work = async () =>
      toast((await change("undo", { number: run.run })).map(({ text }) => text).join("\n"));
    dialog("Undo this run?", writes, "Undo", work, "danger");
  }

  function rate({ ratings, number }) {
    const note = h("textarea", { rows: 3, maxlength: 4000 });
    const bad = () =>
      dialog("What went wrong?", field("Note", note), "Send to review", () =>
        change("rate", { number, word: "bad", note: note.value }),
      );
    const said = ({ rater, good, note, reviewer }) =>
      h(
        "p.rated",
        pill(good ? "done" : "failed", good ? "good" : "bad"),
        " ",
        h("b", rater),
        note && `: ${note}`,
        reviewer && h("small", ` Reviewed by ${reviewer}.`),
      );
    const queued = me.may_approve && ratings.some(({ good, reviewer }) => !good && !reviewer);
    return [
      ratings.map(said),
      h(
        "div.buttons",
        button("Good", () => change("rate", { number, word: "good" })),
        button("Bad", bad),
        queued &&
          button("Mark reviewed", () => change("rate", { number, word: "reviewed" }), "quiet"),
      ),
    ];
  }

  waiting.className = "stack";
  return [top, body];
}

function ending({ answer, reason, status }) {
  if (!answer) return null;
  return h(
    "section.card",
    h("h2", status === "done" ? "Answer" : "So far"),
    h("p.prose", answer),
    !answer.includes(reason) && h("p.why", reason),
  );
}

function point({ title, worker, tone, facts }) {
  const fact = ([label, text]) => h("div", h("dt", label), h("dd", text));
  const isCall = /^[\w.-]+\(/.test(title);
  return h(
    `li.${tone}`,
    h("h3", worker && h("span.soft", `${worker}: `), isCall ? h("code", title) : title),
    h("dl.facts", facts.map(fact)),
  );
}

function timeline(spans) {
  if (!spans.length) return h("p.soft", "Nothing has been called yet.");
  const longest = spans.reduce(
    (most, { kind, seconds }) => (kind === "person" ? most : Math.max(most, seconds)),
    0.001,
  );
  const row = ({ kind, name, seconds, failed, usage, parts }) => {
    const bar = h(`i.${failed ? "failed" : kind}`, {
      style: { width: `${Math.min(seconds / longest, 1) * 100}%` },
    });
    const line = [
      h("span.name", kind === "person" ? `wait for ${name}` : name),
      h("span.track", bar),
      h("span.soft", duration(seconds)),
    ];
    if (!parts) return h("div.span", line);
    const sizes = PARTS.filter((part) => parts[part]).map((part) => [
      part,
      `about ${count(parts[part])}`,
    ]);
    const spent = [
      ["tokens in", count(usage.input_tokens)],
      ...sizes,
      ["tokens out", count(usage.output_tokens)],
      ["cost", money(usage.cost)],
    ];
    return h(
      "details",
      h("summary.span", line),
      h(
        "dl.facts",
        spent.map(([label, text]) => h("div", h("dt", label), h("dd", text))),
      ),
    );
  };
  return [
    spans.map(row),
    h(
      "p.legend",
      ["model", "tool", "person"].map((kind) => h("span", h(`i.${kind}`), kind)),
    ),
  ];
}
