// A session's whole history, from OpenClaw's transcript.
//
// What OpenClaw hands an engine will not do: it is only the last two windows or so, in bytes, and
// is edited anew for each turn. The transcript only grows, so a boundary made from it holds.

import { keep } from "./resident.js";

const PAGE = { maxEvents: 10_000, maxBytes: 64 * 2 ** 20 };
// Any other event, such as a compaction or a reset, may change what came before it.
const APPENDED = ["message", "custom", "custom_message", "model_change", "thinking_level_change"];
const WAKE = /^\[OpenClaw (heartbeat poll|cron wake|session event)\]$/;
const NOTHING_TO_SAY = /^(HEARTBEAT_OK|NO_REPLY)$/;
const ECHOES = ["delivery-mirror", "gateway-injected"];

// Only a cache, so that a turn reads no more than the events since the last.
const read = (globalThis[Symbol.for("foldline.transcripts")] ??= new Map());

/** Since the last reset or compaction, and up to the present turn. */
export async function transcriptOf({ entry, ...target }) {
  const known = read.get(target.sessionId);
  read.delete(target.sessionId);
  const now = (known && (await continued(target, known))) ?? (await whole(target));
  keep(read, target.sessionId, now);
  return now.messages;
}

/** Without the heartbeats that had nothing to say, and the copies of delivered replies. */
export function withoutNoise(messages) {
  const turns = [[]];
  for (const message of messages) {
    if (message.role === "user") turns.push([]);
    if (!isEcho(message)) turns.at(-1).push(message);
  }
  const leftOver = (turn) => turn.slice(1).filter((message) => !isWork(message));
  return turns.flatMap((turn) => (isSilent(turn) ? leftOver(turn) : turn));
}

export const blocksOf = ({ content = [] }) =>
  Array.isArray(content) ? content : [{ type: "text", text: content }];

const textOf = (message) => blocksOf(message).map(({ text }) => text).join("").trim();
const isEcho = ({ provider, model }) => provider === "openclaw" && ECHOES.includes(model);
const isWork = ({ role }) => role === "assistant" || role === "toolResult";

/** Stricter than OpenClaw's own rule, so that all which the model is sent is counted. */
function isSilent([opening, ...rest]) {
  if (opening?.role !== "user" || !WAKE.test(textOf(opening))) return false;
  const reports = (message) => blocksOf(message).filter(({ name }) => name === "heartbeat_respond");
  const isEnd = (message) =>
    message.role === "assistant" &&
    (reports(message).length > 0 || NOTHING_TO_SAY.test(textOf(message)));
  const end = rest.findIndex(isEnd);
  const isQuiet = rest.flatMap(reports).every((call) => call.arguments?.notify === false);
  return end >= 0 && isQuiet && rest.slice(0, end).every(isWork);
}

async function whole(target) {
  const { events = [], cursor } = (await eventsAfter(target)) ?? {};
  const { SessionManager } = await import("openclaw/plugin-sdk/agent-sessions");
  const session = SessionManager.fromEntries(events);
  return { cursor, leaf: session.getLeafId(), messages: lean(session.buildSessionContext()) };
}

/** Nothing, unless the new events simply follow the known ones. */
async function continued(target, { cursor, leaf, messages }) {
  const more = cursor && (await eventsAfter(target, cursor).catch(() => {}));
  if (!more) return;
  for (const { type, id, parentId, appendMode } of more.events) {
    if (!APPENDED.includes(type) || parentId !== leaf || appendMode) return;
    leaf = id;
  }
  const { buildSessionContext } = await import("openclaw/plugin-sdk/agent-sessions");
  const added = lean(buildSessionContext(more.events));
  return { cursor: more.cursor, leaf, messages: [...messages, ...added] };
}

/** Nothing, if there is no transcript or it has been replaced. */
async function eventsAfter(target, cursor) {
  const sdk = await import("openclaw/plugin-sdk/session-transcript-runtime");
  const page = await sdk.readSessionTranscriptRawDelta({ ...target, ...PAGE, cursor });
  if (page.kind !== "page") return;
  if (page.requiredBytes) throw new Error("foldline cannot read a message of this size");
  const rest = page.hasMore ? await eventsAfter(target, page.cursor) : { ...page, events: [] };
  const events = page.events.map(({ event }) => event);
  return rest && { cursor: rest.cursor, events: [...events, ...rest.events] };
}

/** A result's details are for display, and the model never sees them. */
const lean = ({ messages }) =>
  messages.map((m) => (m.role === "toolResult" ? { ...m, details: undefined } : m));
