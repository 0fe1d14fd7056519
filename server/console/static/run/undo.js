// Undoing a run: what it would do, and afterwards what it did.

import { post } from "../api.js";
import { Button, Dialog, Notice, Pill } from "../controls.js";
import { localTime } from "../format.js";
import { h, useState } from "../view.js";
import { t } from "./words.js";

const stands = ({ state }) => state !== "undone";

export function Undo({ run, onChosen }) {
  const [isOpen, setOpen] = useState(false);
  const standing = run.writes.filter(stands);
  const list = (writes) =>
    h(
      "ul",
      writes.map(({ call, obstacle }) => h("li", h("code", call), obstacle && `: ${obstacle}`)),
    );
  const left = standing.filter(({ obstacle }) => obstacle);
  const dialog = {
    title: t("Undo this run?"),
    label: t("Undo"),
    kind: "danger",
    onSubmit: () => post("undo", { thread: run.thread_id, number: run.run }),
    onClose: () => setOpen(false),
  };
  return [
    run.may_undo && h(Button, { onClick: () => (onChosen(), setOpen(true)) }, t("Undo")),
    isOpen &&
      h(
        Dialog,
        dialog,
        !run.ended && h("p", t("The run is stopped first, and its requests are withdrawn.")),
        h("p", t("These writes are reversed, newest first:")),
        list(standing.filter(({ obstacle }) => !obstacle)),
        left.length > 0 && [h("p.concern", t("These cannot be undone, and will stand:")), list(left)],
        run.run < run.runs.length && h("p.soft", t("Later runs of this thread are not touched.")),
      ),
  ];
}

export function Undone({ run: { writes } }) {
  if (!writes.some(({ tried }) => tried) && writes.every(stands)) return null;
  const undone = writes.length - writes.filter(stands).length;
  const title =
    undone === writes.length
      ? t("Every write of this run was undone")
      : t("Undone: {undone} of this run's {all} writes", { undone, all: writes.length });
  const row = (write) => {
    const { by, at, why } = write.tried ?? {};
    return h(
      "li",
      stands(write) ? h(Pill, { tone: "bad" }, t("not undone")) : h(Pill, { tone: "undone" }),
      " ",
      h("code", write.call),
      stands(write) && why && `: ${why}`,
      at && h("p", h("small", [by, localTime(at)].filter(Boolean).join(" · "))),
    );
  };
  const tone = undone === writes.length ? "undone" : "bad";
  return h(Notice, { tone, title }, h("ul.plain-list", writes.map(row)));
}
