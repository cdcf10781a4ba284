// foldline as the context engine. OpenClaw keeps the history, and each turn is sent a view of it.
// Nothing here may throw: OpenClaw would set the engine aside until the gateway is restarted.

import { AsyncLocalStorage } from "node:async_hooks";

import { recallTool } from "./bridge.js";
import { Handed } from "./handed.js";
import { transcriptOf, withoutNoise } from "./history.js";
import { complete, lentFor } from "./lent.js";
import { keep, Resident } from "./resident.js";
import { hasHistoryLimit, isOwnHeartbeat, sessionFor } from "./sessions.js";

const MOST_UNFITTED = 1000;
const HEARTBEAT = "[OpenClaw heartbeat poll]";

// OpenClaw loads a plugin several times in one process, and any copy may be the one that is called.
const shared = (globalThis[Symbol.for("foldline.engine")] ??= {
  turns: new Map(),
  // Sessions whose last turn went without a view.
  unfitted: new Map(),
  resident: new Resident(),
});

/** Summaries outlast the turn that starts them, so in a gateway they are the work of a service. */
export const background = (api) => ({
  id: "foldline",
  start() {
    const asService = AsyncLocalStorage.snapshot();
    shared.complete = (request, signal) => asService(complete, api, request, signal);
  },
  stop() {
    shared.complete = undefined;
    shared.resident.close();
  },
});

/** OpenClaw makes one for each turn. */
export function contextEngine(api) {
  const own = new Map();
  return {
    info: {
      id: "foldline",
      name: "foldline",
      ownsCompaction: true,
      transcriptSemantics: {
        currentTurnFence: "before-current-turn-entry-v1",
        turnAdvancementIdempotency: "atomic-idempotent-v1",
      },
    },
    ingest: async () => ({ ingested: false }),
    commitTurn: async () => ({ status: "committed" }),

    async assemble(params) {
      // Before each later call of a turn, it is handed its own view. That stays, for the cache.
      if (!("runtimeContext" in params)) return assembled(params.messages);
      try {
        shared.turns.delete(params.sessionId);
        keep(shared.unfitted, params.sessionId, true, MOST_UNFITTED);
        const session = sessionFor(api, params);
        const { history, handed } = await joined(session, params.messages);
        if (handed.lacksStart && hasHistoryLimit(api, session)) return leftToOpenClaw(params);
        const turn = turnFor(api, session, history, params);
        const messages = handed.under((await ask(api, turn)).view);
        for (const turns of [own, shared.turns]) turns.set(params.sessionId, turn);
        shared.unfitted.delete(params.sessionId);
        shared.announced ??= api.logger.info("foldline is the context engine") ?? true;
        return assembled(messages);
      } catch (error) {
        api.logger.warn(`${error?.message}. OpenClaw manages this turn's context itself.`);
        return leftToOpenClaw(params);
      }
    },

    async compact(params) {
      // The last reply was large. The next view is made to fit, so nobody need wait.
      const { sessionId, runtimeContext } = params;
      if (runtimeContext?.preflightCompactionTrigger === "tokens" && !shared.unfitted.has(sessionId)) {
        return { ok: true, compacted: false, reason: "already under target" };
      }
      // /compact, or a turn that overflows: OpenClaw cuts, and the provider writes the brief.
      try {
        const { delegateCompactionToRuntime } = await import("openclaw/plugin-sdk/core");
        return await delegateCompactionToRuntime(params);
      } catch (error) {
        return { ok: false, compacted: false, reason: String(error?.message ?? error) };
      }
    },

    async dispose() {
      for (const [id, turn] of own) if (shared.turns.get(id) === turn) shared.turns.delete(id);
    },
  };
}

/** The recall tool's text, if the engine has made the view for this session's present turn. */
export async function recalledInTurn(api, { sessionId }, args) {
  const turn = shared.turns.get(sessionId);
  return turn && (await ask(api, { ...turn, arguments: args ?? {} })).text;
}

async function joined(session, messages) {
  const transcript = await transcriptOf(session);
  const history = withoutNoise(transcript);
  const handed = new Handed(messages, history);
  // Only heartbeats can crowd out every message. Else this run is meant to have no history.
  const isBare = !messages.length && history.length > 0 && history.at(-1) === transcript.at(-1);
  if (isBare || !handed.isOfHistory) throw new Error("foldline was handed another history");
  return { history, handed };
}

function turnFor(api, session, messages, params) {
  const { prompt, model, tokenBudget, availableTools, runtimeSettings } = params;
  const entry = { ...session.entry, model, modelProvider: runtimeSettings?.model.provider };
  return {
    host: "openclaw",
    session: session.sessionId,
    agent: session.agentId,
    messages,
    prompt: isOwnHeartbeat(api, session, prompt) ? HEARTBEAT : prompt,
    model: { name: model, window: tokenBudget },
    recall: availableTools?.has(recallTool.name) ?? false,
    ...lentFor(api, { ...session, entry }),
  };
}

const ask = (api, turn) =>
  shared.resident.ask(turn, {
    complete: shared.complete ?? AsyncLocalStorage.bind(complete.bind(null, api)),
    log: (line) => api.logger.info(line),
  });

const assembled = (messages) => ({ messages, estimatedTokens: Math.ceil(lengthOf(messages) / 4) });

function lengthOf(value) {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null || value.type === "image") return 0;
  return Object.values(value).reduce((sum, part) => sum + lengthOf(part), 0);
}

/** It then checks the size itself, and compacts if it must. */
const leftToOpenClaw = ({ messages }) => ({
  ...assembled(messages),
  promptAuthority: "preassembly_may_overflow",
});
