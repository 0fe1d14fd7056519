// Continuing a conversation. What was typed is kept until a run has taken it up.

import { post } from "../api.js";
import { bound, Field, Form } from "../controls.js";
import { useDraft } from "../drafts.js";
import { h, useEffect, useState } from "../view.js";
import { t } from "./words.js";

export function Reply({ run, onTaken }) {
  const thread = run.thread_id;
  const [draft, setDraft, dropDraft] = useDraft(`reply ${thread}`, { text: "" });
  const [isSent, setSent] = useState(false);
  const isTaken = draft.after < run.runs.length;
  useEffect(() => {
    if (!isTaken) return;
    dropDraft();
    if (isSent) (setSent(false), onTaken());
  }, [isTaken]);
  if (!run.may_reply) return null;
  if (run.hindrance) {
    const text = t("No reply can be sent from here. {why}", { why: run.hindrance });
    return run.standing !== "failed" && h("p.soft", text);
  }

  const isWaiting = isSent && !run.setback;
  async function send() {
    if (isWaiting) return;
    await post("reply", { thread, text: draft.text, after: run.run });
    setDraft({ text: draft.text, after: run.run });
    setSent(true);
  }
  function onKeyDown({ key, ctrlKey, metaKey, target }) {
    if (key === "Enter" && (ctrlKey || metaKey)) target.form.requestSubmit();
  }
  const typing = bound(draft.text, (text) => (setDraft({ text }), setSent(false)));
  const sent = isWaiting && h("span.soft", { role: "status" }, t("Sent. Waiting for its run…"));
  return h(
    Form,
    { class: "card", label: t("Send"), onSubmit: send, others: sent },
    h(
      Field,
      { label: run.user ? t("Reply as {user}", { user: run.user }) : t("Reply") },
      h("textarea", { rows: 2, required: true, readonly: isWaiting, onKeyDown, ...typing }),
    ),
  );
}
