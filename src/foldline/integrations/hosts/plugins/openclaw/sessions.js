// Which chat a call is for. All of it comes from OpenClaw's own records, none from the model.

import { isDeepStrictEqual } from "node:util";

// OpenClaw loads a plugin several times in one process, and any copy may be the one that is called.
const compacting = (globalThis[Symbol.for("foldline.compacting")] ??= new Map());
const FORGET_AFTER_MS = 60_000;
const OPEN_WITHIN_MS = 15_000;

export function noteCompaction({ agentId, sessionKey, sessionId }) {
  if (!sessionKey) return;
  const noted = { agentId: agentId ?? sessionKey.split(":")[1], sessionKey, sessionId };
  compacting.set(sessionKey, noted);
  const forget = () => compacting.get(sessionKey) === noted && compacting.delete(sessionKey);
  setTimeout(forget, FORGET_AFTER_MS).unref();
}

/**
 * A provider is not told its session, and several may compact at once. It is the one, of those
 * that have just begun, whose transcript holds these messages; nothing if that is in doubt.
 */
export async function sessionHolding(api, messages) {
  const last = messages.findLast(({ role }) => role === "user" || role === "assistant");
  const isLast = ({ timestamp, content }) =>
    timestamp === last?.timestamp && isDeepStrictEqual(content, last.content);
  const opened = await Promise.allSettled([...compacting.values()].map((ids) => open(api, ids)));
  const holders = opened
    .map(({ value }) => value)
    .filter((session) => session?.transcript.buildSessionContext().messages.some(isLast));
  if (holders.length === 1) return holders[0];
  api.logger.warn("foldline cannot tell which chat is being compacted, and reads no files for it");
}

/** The summary in the session's present context. After /new or /reset there is none. */
export async function briefsOf(api, ids) {
  if (!ids.sessionKey) return [];
  const { messages } = (await open(api, ids)).transcript.buildSessionContext();
  return messages.filter(({ role }) => role === "compactionSummary").map(({ summary }) => summary);
}

/** Whether the user has set a limit to the turns that such a chat is sent. */
export function hasHistoryLimit(api, { sessionKey }) {
  const channel = api.runtime.config.current().channels?.[sessionKey.split(":")[2]] ?? {};
  const limitsOf = ({ historyLimit, dmHistoryLimit, dms = {} }) =>
    /:(group|channel):/i.test(sessionKey)
      ? [historyLimit]
      : [dmHistoryLimit, ...Object.values(dms).map((dm) => dm.historyLimit)];
  return [channel, ...Object.values(channel.accounts ?? {})].flatMap(limitsOf).some(Boolean);
}

/** foldline knows a heartbeat by its words, and spends no summary on a turn that will vanish. */
export function isOwnHeartbeat(api, { agentId }, prompt) {
  const { entries, defaults } = api.runtime.config.current().agents ?? {};
  const words = (entries?.[agentId]?.heartbeat?.prompt ?? defaults?.heartbeat?.prompt)?.trim();
  return Boolean(words) && `${prompt}\n`.startsWith(`${words}\n`);
}

/** In doubt about the session, any that has just begun to compact may be the one. */
export const isIncognito = (session) =>
  (session ? [session.sessionKey] : [...compacting.keys()]).some((key) => /:incognito-/i.test(key));

/** OpenClaw keeps MEMORY.md out of shared chats, sub-agents and scheduled jobs. */
export function isPrivate({ sessionKey, entry }) {
  const shared = /(^|:)(group|channel|subagent|cron):/i.test(sessionKey);
  return !shared && (entry.chatType ?? "direct") === "direct";
}

/** A session's place in OpenClaw's store, and its entry there. */
export function sessionFor(api, { sessionKey, sessionId, agentId = sessionKey.split(":")[1] }) {
  const { resolveStorePath, getSessionEntry } = api.runtime.agent.session;
  const storePath = resolveStorePath(api.runtime.config.current().session?.store, { agentId });
  const entry = getSessionEntry({ agentId, sessionKey, storePath }) ?? {};
  return { agentId, sessionKey, storePath, sessionId: sessionId ?? entry.sessionId, entry };
}

function open(api, ids) {
  return new Promise((resolve, reject) => {
    setTimeout(reject, OPEN_WITHIN_MS, new Error("the session did not open in time")).unref();
    read(api, ids).then(resolve, reject);
  });
}

async function read(api, ids) {
  // Imported late: should it move in a later OpenClaw, the plugin still loads and compacts.
  const { SessionManager } = await import("openclaw/plugin-sdk/agent-sessions");
  const { entry, ...target } = sessionFor(api, ids);
  return { ...target, entry, transcript: await SessionManager.openModelContextAsync(target) };
}
