// Rating a run, and turning a bad one into an eval case.

import { get, post } from "../api.js";
import { bound, Button, Dialog, Field, Pill, toast, Viewer, When } from "../controls.js";
import { useDraft } from "../drafts.js";
import { h, useState } from "../view.js";
import { t } from "./words.js";

/** `onChosen` puts the run in the address, so that a later one does not take its place. */
export function Rating({ me, run, onChosen }) {
  const [[noting, setNoting], [made, setMade]] = [useState(), useState()];
  const about = { thread: run.thread_id, number: run.run };
  const ratings = run.ratings.filter((rating) => rating.run === run.run);
  const own = ratings.find((rating) => rating.own);
  const rate = (word) => () => (onChosen(), post("rate", { ...about, word }));
  const note = (word) => async () => {
    onChosen();
    setNoting({ ...about, word, earlier: await get("own_note", about) });
  };
  const makeCase = async () => setMade(await get("case", about));
  const isQueued = ratings.some(({ good, reviewer }) => !good && !reviewer);
  const quiet = (onClick, label) => h(Button, { kind: "quiet", onClick }, label);
  return [
    ratings.map(said),
    h(
      "div.buttons",
      h(Button, { onClick: rate("good"), "aria-pressed": own?.good === true }, t("Good")),
      h(Button, { onClick: note("bad"), "aria-pressed": own?.good === false }, t("Bad")),
      own?.good && quiet(note("good"), t("Note")),
      me.may_approve && isQueued && quiet(rate("reviewed"), t("Mark reviewed")),
      run.ended && !run.works_for && quiet(makeCase, t("Make an eval case")),
    ),
    noting && h(Note, { ...noting, onClose: () => setNoting() }),
    made && h(Case, { ...about, made, isGuarded: run.is_guarded, onClose: () => setMade() }),
  ];
}

const said = ({ rater, good, note, reviewer, at }) =>
  h(
    "div.rated",
    h(Pill, { tone: good ? "good" : "bad" }, good ? t("good") : t("bad")),
    " ",
    h("b", rater),
    " ",
    h("small", h(When, { at })),
    note && h("p.prose", note),
    reviewer && h("p", h("small", t("Reviewed by {reviewer}.", { reviewer }))),
  );

function Note({ thread, number, word, earlier, onClose }) {
  const [note, setNote, drop] = useDraft(`note ${number} ${thread}`, earlier);
  const onSubmit = async () => (await post("rate", { thread, number, word, note }), drop());
  const [title, label] =
    word === "bad" ? [t("What went wrong?"), t("Send to review")] : [t("What went well?"), t("Save")];
  const input = h("textarea", { rows: 4, maxlength: 4000, ...bound(note, setNote) });
  return h(Dialog, { title, label, onSubmit, onClose }, h(Field, { label: t("Note") }, input));
}

function Case({ thread, number, made, isGuarded, onClose }) {
  const [text, setText, drop] = useDraft(`case ${number} ${thread}`, made);
  const file = `${thread.replace(/[^\p{L}\p{N}_-]+/gu, "-")}.yaml`;
  function download() {
    const href = URL.createObjectURL(new Blob([text], { type: "application/yaml" }));
    Object.assign(document.createElement("a"), { href, download: file }).click();
    URL.revokeObjectURL(href);
  }
  const copy = async () => (await navigator.clipboard.writeText(text), toast(t("Copied.")));
  const command = `surestep eval ${file}`;
  const expects = t("It expects what happened, so correct what was wrong. Personal data is masked.");
  const how = isGuarded
    ? t("An eval does not run a guarded graph. Give an Agent its tools, and run: {command} --agent FILE", { command })
    : t("Run it with: {command}", { command });
  const actions = [
    text !== made && h(Button, { kind: "quiet", onClick: drop }, t("Discard my changes")),
    navigator.clipboard && h(Button, { onClick: copy }, t("Copy")),
    h(Button, { kind: "primary", onClick: download }, t("Download")),
  ];
  const input = h("textarea.code", { rows: 16, wrap: "off", spellcheck: false, ...bound(text, setText) });
  return h(
    Viewer,
    { title: t("Eval case"), actions, onClose },
    h(Field, { label: file, hint: `${expects} ${how}` }, input),
  );
}
