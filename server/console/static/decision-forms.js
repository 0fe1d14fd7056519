// The short forms of a card. What is typed in one is kept until it has been sent.

import { bound, exact, Field, Form } from "./controls.js";
import { useDraft } from "./drafts.js";
import { translator } from "./language.js";
import { h, useLayoutEffect, useRef } from "./view.js";
import zh from "./zh/inbox.js";

const t = translator(zh);

/** A hook: a ref whose first field gets the focus, if a click has just opened its form. */
export function useFirstFocus(focus) {
  const node = useRef();
  useLayoutEffect(() => {
    if (focus) node.current.querySelector("input, select, textarea")?.focus();
  }, []);
  return node;
}

export function AnswerForm({ card, decide, others }) {
  const [message, setMessage, drop] = useDraft(`answer ${card.id}`);
  const onSubmit = async () => (await decide("answer", { message }), drop());
  const input = h("textarea", { rows: 2, required: true, ...bound(message, setMessage) });
  return h(Form, { onSubmit, label: t("Answer"), others }, h(Field, { label: t("Your answer") }, input));
}

export function RejectForm({ card, decide, others, focus, label = t("Reject") }) {
  const [message, setMessage, drop] = useDraft(`reason ${card.thread_id} ${card.span ?? card.id}`);
  const onSubmit = async () => (await decide("reject", { message }), drop());
  const hint = card.revisable
    ? t("With a reason the agent tries again. With none, the run stops.")
    : t("Optional. The agent is told.");
  return h(
    Form,
    { onSubmit, label, kind: "danger", others },
    h(
      "div",
      { ref: useFirstFocus(focus) },
      h(Field, { label: t("Reason"), hint }, h("input", bound(message, setMessage))),
    ),
  );
}

/** A plan or an answer goes back to the model with what is to change, and comes back anew. */
export function ReviseForm({ card, decide, others, focus }) {
  const [draft, setDraft, drop] = useDraft(`changes ${card.id}`, { text: "", dropped: [] });
  const { text, dropped } = draft;
  const steps = (card.kind === "plan" && card.arguments[0]?.items) || [];
  async function onSubmit() {
    const left = dropped.map((place) => t("Leave out this step: {step}", { step: steps[place] }));
    const message = [...left, text.trim()].filter(Boolean).join("\n");
    if (!message) throw new Error(t("Say what should change."));
    await decide("reject", { message });
    drop();
  }
  function step(said, place) {
    const checked = !dropped.includes(place);
    const others = dropped.filter((each) => each !== place);
    const onChange = () => setDraft({ text, dropped: checked ? [...others, place] : others });
    return h("label.check", h("input", { type: "checkbox", checked, onChange }), exact(said));
  }
  const input = h("textarea", { rows: 3, ...bound(text, (text) => setDraft({ dropped, text })) });
  const hint = t("The agent makes a new one, and asks again.");
  return h(
    Form,
    { onSubmit, label: t("Send back"), others },
    steps.length > 0 && h("fieldset", h("legend", t("Steps to keep")), steps.map(step)),
    h("div", { ref: useFirstFocus(focus) }, h(Field, { label: t("What should change"), hint }, input)),
  );
}

export function GrantForm({ card, decide, others, focus }) {
  const [draft, setDraft, drop] = useDraft(`grant ${card.id}`, { calls: "10", terms: [] });
  const terms = card.arguments.map(({ name, text }, place) => ({ name, kind: "same", most: text, ...draft.terms[place] }));
  const chosen = (kind) => terms.filter((term) => term.kind === kind);
  async function onSubmit() {
    const bounds = chosen("most").map(({ name, most }) => [name, most.normalize("NFKC").trim()]);
    for (const [name] of bounds.filter(([, most]) => !/^\d+(\.\d+)?$/.test(most))) {
      throw new Error(t("The most for {name} must be a number, such as 200.50.", { name }));
    }
    const vary = chosen("any").map(({ name }) => name);
    await decide("approve", { grant: { calls: draft.calls, vary, at_most: Object.fromEntries(bounds) } });
    drop();
  }
  function field({ name, kind, most }, place) {
    const set = (part) => (value) =>
      setDraft({ ...draft, terms: terms.with(place, { ...terms[place], [part]: value }) });
    const options = [
      h("option", { value: "same" }, t("The same")),
      h("option", { value: "any" }, t("Any")),
      card.arguments[place].number && h("option", { value: "most" }, t("At most")),
    ];
    const about = { inputmode: "decimal", "aria-label": t("{name} at most", { name }) };
    return h(
      "div.field",
      h(Field, { label: name }, h("select", bound(kind, set("kind")), options)),
      kind === "most" && h("input", { ...about, ...bound(most, set("most")) }),
    );
  }
  const calls = bound(draft.calls, (calls) => setDraft({ ...draft, calls }));
  return h(
    Form,
    { onSubmit, label: t("Approve and grant"), others },
    h("p.soft", t("Later calls of {tool} within these bounds run unasked.", { tool: card.tool })),
    h(
      "div.fields",
      { ref: useFirstFocus(focus) },
      h(
        Field,
        { label: t("Further calls"), hint: t("In this run only.") },
        h("input", { type: "number", min: 1, required: true, ...calls }),
      ),
      terms.map(field),
    ),
  );
}
