// One request as a card. Once it is decided it keeps its size, so that no other slides under the pointer.

import { post } from "./api.js";
import { action, button, exact, field, fill, h, pill, runLink, when, whose } from "./dom.js";

const KINDS = {
  approval: "Approval",
  question: "Question",
  doubt: "Outcome unknown",
  plan: "Plan",
};
const CHOICES = {
  approve: ["Approve", "Approved"],
  edit: ["Edit", "Edited and approved"],
  answer: ["Answer", "Answered"],
  reject: ["Reject", "Rejected"],
  happened: ["It happened", "Settled: it happened"],
  not_happened: ["It did not happen", "Settled: it did not happen"],
  give_up: ["Give up", "Given up on"],
};
const CONCERNS = {
  invented: "nobody gave this value",
  planted: "only outside text gave this",
  dictated: "outside text asked for this",
  private: "it holds a secret",
};

export function requestCard(request, decided, inInbox = true) {
  const [foot, problem] = [h("div.foot"), h("p.problem", { role: "alert" })];
  const failed = (text) => fill(problem, text);
  const asks = request.kind === "question";
  const card = h(
    "article.card.request",
    h(
      "div.meta",
      pill(request.kind, KINDS[request.kind]),
      inInbox &&
        h(
          "a.task",
          { href: runLink(request.thread_id) },
          (request.tenant || request.user) && h("b", h("bdi", whose(request.tenant, request.user))),
          h("bdi", request.task),
        ),
      h(
        "span.times",
        request.expires && ["expires ", when(request.expires), " · "],
        when(request.at),
      ),
    ),
    asks && h("p.question", request.why),
    !(asks && request.tool) && call(request),
    request.preview != null &&
      h("dl.arguments.preview", h("div", h("dt", "Preview"), h("dd", h("code", exact(request.preview))))),
    !asks && h("p.why", h("b", "Why it asks: "), request.why),
    request.waits_for && h("p.why", h("b", request.waits_for)),
    problem,
    foot,
  );

  async function decide(choice, more = {}) {
    card.deciding = true;
    try {
      const { note } = await post("decide", { id: request.id, choice, ...more });
      card.settle(`${CHOICES[choice][1]}. ${note}`);
    } finally {
      card.deciding = false;
      decided();
    }
  }

  function offer() {
    const does = { edit, reject };
    const choose = (choice) =>
      button(
        CHOICES[choice][0],
        does[choice] ?? (() => decide(choice)),
        choice === "approve" ? "primary" : "",
        failed,
      );
    failed("");
    if (request.choices.includes("answer")) return answer();
    fill(
      foot,
      h(
        "div.buttons",
        request.choices.length
          ? request.choices.map(choose)
          : h("span.soft", "It waits for an approver."),
        request.grants && button("More like this", grant, "quiet"),
      ),
    );
  }

  function form(fields, label, kind, work, other = button("Cancel", offer)) {
    fill(
      foot,
      h(
        "form",
        { onsubmit: action(work, failed) },
        fields,
        h("div.buttons", h(`button.${kind}`, label), other),
      ),
    );
  }

  function answer() {
    const input = h("textarea", { rows: 2, required: true });
    form(
      field("Your answer", input),
      "Answer",
      "primary",
      () => decide("answer", { message: input.value }),
      button("Reject", reject),
    );
  }

  function reject() {
    const input = h("input");
    form(field("Reason", input, "Optional. The agent is told."), "Reject", "danger", () =>
      decide("reject", { message: input.value }),
    );
    input.focus();
  }

  function edit() {
    const inputs = request.form.map((about) => ({ about, input: control(about) }));
    const before = inputs.map(({ input }) => input.value);
    const changed = () => inputs.filter(({ input }, place) => input.value !== before[place]);
    const typed = () =>
      Object.fromEntries(changed().map(({ about, input }) => [about.name, input.value]));
    const fields = inputs.map(({ about, input }) => field(about.name, input, about.description));
    form(h("div.fields", fields), "Approve with changes", "primary", () =>
      decide("edit", { typed: typed() }),
    );
    inputs[0]?.input.focus();
  }

  function grant() {
    const calls = h("input", { type: "number", min: 1, value: 10, required: true });
    const bounds = request.arguments.map(({ name, text }) => {
      const isNumber = text.trim() !== "" && Number.isFinite(Number(text));
      const any = [h("option", { value: "" }, "The same"), h("option", { value: "any" }, "Any")];
      const kind = h("select", any, isNumber && h("option", { value: "most" }, "At most"));
      const most = h("input", { inputmode: "decimal", value: text, hidden: true, "aria-label": `${name} at most` });
      kind.addEventListener("change", () => (most.hidden = kind.value !== "most"));
      return { name, kind, most };
    });
    const chosen = (value) => bounds.filter(({ kind }) => kind.value === value);
    const fields = bounds.map(({ name, kind, most }) => h("div", field(name, kind), most));
    const granted = () => ({
      calls: Number(calls.value),
      vary: chosen("any").map(({ name }) => name),
      at_most: Object.fromEntries(chosen("most").map(({ name, most }) => [name, most.value])),
    });
    form(
      h("div.fields", field("Further calls", calls, "In this run only."), fields),
      "Approve and grant",
      "primary",
      () => decide("approve", { grant: granted() }),
    );
  }

  card.settle = (said) => {
    card.style.minHeight = `${card.offsetHeight}px`;
    card.classList.add("settled");
    failed("");
    const link = inInbox && h("a", { href: runLink(request.thread_id) }, "Open the run");
    fill(foot, h("div.buttons", { role: "status" }, h("strong", said), link));
  };
  offer();
  // A click that was meant for what stood here before must not decide this.
  card.inert = true;
  setTimeout(() => (card.inert = false), 600);
  return card;
}

function call({ tool, summary, arguments: given }) {
  const origin = ({ part, place, concern }) =>
    h(
      `small.${concern ? "concern" : ""}`,
      part && `${part} `,
      place,
      concern && `: ${CONCERNS[concern] ?? concern}`,
    );
  const row = ({ name, text, quoted, origins }) =>
    h(
      "div",
      h("dt", exact(name)),
      h(
        "dd",
        h(`code.${quoted && tool ? "quoted" : ""}`, exact(text)),
        h("div.origins", origins.map(origin)),
      ),
    );
  return [
    tool && h("h2", h("code", tool), h("span.soft", summary)),
    h("dl.arguments", given.map(row)),
  ];
}

function control({ type, choices, text }) {
  const numeric = type === "number" || type === "integer";
  const input =
    type === "choice"
      ? h(
          "select",
          [...new Set([text, ...choices])].map((value) => h("option", { value }, value)),
        )
      : numeric || (type === "string" && text.length < 60 && !text.includes("\n"))
        ? h("input", { inputmode: numeric && "decimal" })
        : h("textarea", { rows: 4 });
  input.value = text;
  return input;
}
