// The form made from a schema. A draft is text, null, or a list or an object of drafts: never a number.

import { bound, Button, Form } from "./controls.js";
import { useFirstFocus } from "./decision-forms.js";
import { useDraft } from "./drafts.js";
import { translator } from "./language.js";
import { h, useId, useLayoutEffect, useState } from "./view.js";
import zh from "./zh/inbox.js";

const t = translator(zh);
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : null);
const isGroup = ({ type }) => type === "object" || type === "array";

export const EditForm = (props) => h(SchemaForm, { ...props, choice: "edit", label: t("Approve with changes") });

/** The answer to an MCP server's question. With no fields, it asks for a yes. */
export function QuestionForm(props) {
  const label = props.card.form.fields.length ? t("Answer") : t("Confirm");
  return h(SchemaForm, { ...props, choice: "answer", label });
}

function SchemaForm({ card, decide, choice, label, others, focus }) {
  const [typed, setTyped, drop] = useDraft(`${choice} ${card.id}`, card.refused_values ?? {});
  const [problems, setProblems] = useState({});
  const [node, draft] = [useFirstFocus(focus), { ...card.values, ...typed }];

  function onChange(all) {
    const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(own(card.values, name));
    setTyped(Object.fromEntries(Object.entries(all).filter(differs)));
  }
  async function onSubmit() {
    setProblems({});
    try {
      await decide(choice, { typed });
      drop();
    } catch (error) {
      const shown = [...node.current.querySelectorAll("[data-path]")].map((each) => each.dataset.path);
      const nearest = (path) => shown.findLast((each) => `${path}.`.startsWith(`${each}.`));
      const placed = Object.entries(error.body?.fields ?? {}).map(([path, why]) => [nearest(path), why]);
      if (!placed.length || placed.some(([path]) => path == null)) throw error;
      setProblems(Object.fromEntries(placed));
    }
  }
  useLayoutEffect(() => {
    const first = node.current.querySelector(".problem");
    first?.parentNode.querySelector("input, select, textarea")?.focus({ preventScroll: true });
    first?.scrollIntoView({ block: "center" });
  }, [problems]);

  return h(
    Form,
    { onSubmit, label, others, class: "edit" },
    h("div", { ref: node }, h(Members, { field: card.form, draft, onChange, path: [], problems })),
  );
}

/** One field of any type. `onRemove` is given if it may be taken out of its list or its object. */
function Part({ name, onRemove, ...props }) {
  const { field, draft, onChange, path, problems } = props;
  const [id, dotted] = [useId(), path.join(".")];
  const problem = own(problems, dotted);
  const format = field.type === "json" ? t("As JSON.") : field.example && t("Like {example}", field);
  const hint = [field.description, format].filter(Boolean).join(" ");
  const notes = [
    problem && h("p.problem", { role: "alert", id: `${id}-note` }, problem),
    hint && h("small", hint),
  ];
  const small = (label, onClick) =>
    h(Button, { kind: "quiet", onClick, "aria-label": `${label} ${dotted}` }, label);
  if (!isGroup(field)) {
    const about = { id, "aria-label": field.title || dotted, "aria-invalid": Boolean(problem) };
    return h(
      `div.field.${field.long || field.type === "json" ? "wide" : ""}`,
      { "data-path": dotted },
      h("div.label", h("label", { for: id }, name), onRemove && small(t("Remove"), onRemove)),
      control(field, { ...about, "aria-describedby": problem && `${id}-note`, ...bound(draft ?? "", onChange) }),
      notes,
    );
  }
  if (field.ticked) return h("fieldset.wide", { "data-path": dotted }, h("legend", name), h(Ticks, props), notes);
  const remove = onRemove ?? (field.optional && draft != null && (() => onChange(null)));
  return h(
    "fieldset.wide",
    { "data-path": dotted },
    h("legend", name, remove && small(t("Remove"), remove)),
    notes,
    draft == null
      ? small(t("Fill in"), () => onChange(blank(field)))
      : h(field.type === "array" ? Items : Members, props),
  );
}

function control({ type, choices, optional, long }, props) {
  if (type === "choice") {
    const labels = new Map([...(optional ? [["", ""]] : []), ...choices]);
    if (!labels.has(props.value)) labels.set(props.value, props.value);
    const option = ([value, label]) => h("option", { value }, label || (optional ? t("(none)") : ""));
    return h("select", props, [...labels].map(option));
  }
  if (type === "json") return h("textarea.code", { rows: 6, spellcheck: false, ...props });
  if (long) return h("textarea", { rows: 6, ...props });
  return h("input", { inputmode: { number: "decimal", integer: "numeric" }[type], ...props });
}

function Members({ field, draft, onChange, path, problems }) {
  const [name, setName] = useState("");
  const fields = new Map(field.fields);
  for (const key of Object.keys(draft)) if (field.item && !fields.has(key)) fields.set(key, field.item);
  const set = (key) => (value) => onChange({ ...draft, [key]: value });
  const without = (key) => Object.fromEntries(Object.entries(draft).filter(([each]) => each !== key));
  const isOpen = field.item && path.length > 0;
  const member = ([key, inner]) =>
    h(Part, {
      ...{ key, name: inner.title || key, field: inner, draft: own(draft, key), onChange: set(key) },
      ...{ path: [...path, key], problems },
      onRemove: isOpen && key in draft ? () => onChange(without(key)) : undefined,
    });
  function add() {
    const key = name.trim();
    if (key && !Object.hasOwn(draft, key)) set(key)(blank(fields.get(key) ?? field.item) ?? "");
    setName("");
  }
  const onKeyDown = (event) => event.key === "Enter" && !event.isComposing && (event.preventDefault(), add());
  const label = t("New key in {name}", { name: path.join(".") });
  const shown = [...fields].filter(([key, inner]) => !(isOpen && inner.extra) || Object.hasOwn(draft, key));
  return [
    h("div.fields", shown.map(member)),
    isOpen &&
      h(
        "div.adding",
        h("input", { placeholder: label, "aria-label": label, onKeyDown, ...bound(name, setName) }),
        h(Button, { onClick: add }, t("Add")),
      ),
  ];
}

function Items({ field, draft, onChange, path, problems }) {
  const item = (value, place) =>
    h(Part, {
      ...{ key: place, name: `#${place + 1}`, field: field.item, draft: value },
      ...{ path: [...path, place], problems },
      onChange: (value) => onChange(draft.with(place, value)),
      onRemove: () => onChange(draft.toSpliced(place, 1)),
    });
  const add = () => onChange([...draft, blank(field.item)]);
  return [
    h("div.fields", draft.map(item)),
    h("div.adding", h(Button, { onClick: add }, t("Add to {name}", { name: path.join(".") }))),
  ];
}

function Ticks({ field, draft, onChange }) {
  const ticked = draft ?? [];
  return field.item.choices.map(([value, label]) => {
    const checked = ticked.includes(value);
    const toggle = () => onChange(checked ? ticked.filter((each) => each !== value) : [...ticked, value]);
    return h("label.check", h("input", { type: "checkbox", checked, onChange: toggle }), label);
  });
}

/** The draft with which a new value starts. */
function blank(field) {
  if (field.default != null) return field.default;
  if (field.type === "array") return [];
  if (field.type !== "object") return "";
  const needed = field.fields.filter(([, inner]) => !inner.optional || inner.default != null);
  return Object.fromEntries(needed.map(([name, inner]) => [name, blank(inner)]));
}
