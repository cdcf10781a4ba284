// The messages that OpenClaw hands the engine, which it has made fit for the turn's provider.
// The view is of the transcript, but wherever OpenClaw has its own copy of a message, that is sent.

import { blocksOf } from "./history.js";

export class Handed {
  #messages;
  #history;
  /** For each message, its index in the history, if it has one. */
  #places;
  /** From this index on, what OpenClaw does not hand over is what it means to leave out. */
  #start;

  constructor(messages, history) {
    const open = Map.groupBy(history.keys(), (at) => keyOf(history[at]));
    this.#messages = messages;
    this.#history = history;
    // From the end, since that is the part which is handed over.
    this.#places = messages.toReversed().map((message) => open.get(keyOf(message))?.pop());
    this.#places.reverse();
    this.#start = this.#places.find((at) => isSpoken(history[at])) ?? history.length;
  }

  /** Not so after OpenClaw has compacted within this turn, nor in a run apart from the session. */
  get isOfHistory() {
    const unplaced = this.#messages.filter((_, n) => this.#places[n] === undefined);
    const isAnchored = this.#start < this.#history.length || !unplaced.some(isSpoken);
    return isAnchored && !unplaced.some(({ role }) => role === "compactionSummary");
  }

  get lacksStart() {
    return this.#history.slice(0, this.#start).some(isSpoken);
  }

  /** The messages to send. Without a `view`, foldline changes nothing. */
  under(view) {
    if (!view && !this.lacksStart) return this.#messages;
    view ??= this.#history.map((_, at) => ({ at }));
    const { copies, strays } = this.#sorted(view);
    const sent = view.map(({ at, message }, n) => {
      const original = this.#history[at];
      // OpenClaw has its own way with a call that got no result, and its own ids.
      const isAnswered = message?.role === "toolResult" && view[n - 1]?.at >= this.#start;
      if (!original) return isAnswered ? [] : message;
      if (at < this.#start) return message ?? original;
      const fitted = (copy) => (message && isSame(copy, original) ? edited(copy, message) : copy);
      return copies.get(at).map(fitted);
    });
    return sent.toSpliced(view[0]?.at === undefined ? 1 : 0, 0, strays).flat();
  }

  /** What OpenClaw has added goes with the message before it. No brief can stand for a stray. */
  #sorted(view) {
    const copies = new Map(view.filter(({ at }) => at >= this.#start).map(({ at }) => [at, []]));
    const strays = [];
    let group;
    for (const [n, message] of this.#messages.entries()) {
      const at = this.#places[n];
      group = copies.get(at) ?? group;
      if (copies.has(at) || (group && !isSame(message, this.#history[at]))) group.push(message);
      else if (at === undefined && message.role === "user") strays.push(message);
    }
    return { copies, strays };
  }
}

const keyOf = ({ role, timestamp }) => `${role} ${timestamp}`;
const isSpoken = (message) => message?.role === "user" || message?.role === "assistant";
const wordsOf = (message) => blocksOf(message).map(({ text, name }) => text ?? name).join("");
const isSame = (copy, original) =>
  Boolean(original) && keyOf(copy) === keyOf(original) && wordsOf(copy) === wordsOf(original);

/** foldline's stub or clip, with OpenClaw's ids, and with no reasoning that either has dropped. */
function edited(copy, message) {
  if (!Array.isArray(message.content)) return message;
  const { toolCall: calls, thinking } = Object.groupBy(blocksOf(copy), ({ type }) => type);
  const content = message.content
    .filter(({ type }) => type !== "thinking" || thinking)
    .map((b) => (b.type === "toolCall" ? { ...calls.shift(), arguments: b.arguments } : b));
  return { ...copy, content };
}
