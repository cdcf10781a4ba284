// What OpenClaw lends to foldline for a chat: a model for the summaries, and files.

import { join } from "node:path";

import { isIncognito, isPrivate } from "./sessions.js";

const HOST_SECONDS = 180;
// The model's share of OpenClaw's time limit. After that the brief is made without it.
const SUMMARY_SHARE = 2 / 3;

export const settingsOf = (api) => api.runtime.config.current().agents?.defaults?.compaction ?? {};

/** Fields of a job. `session` is missing if it is in doubt which chat this is. */
export function lentFor(api, session) {
  const [config, settings] = [api.runtime.config.current(), settingsOf(api)];
  return {
    summarizer: summarizerFor(config, settings, session),
    seconds: (settings.timeoutSeconds ?? HOST_SECONDS) * SUMMARY_SHARE,
    incognito: isIncognito(session),
    ...(session && filesFor(api, config, session)),
  };
}

export async function complete(api, { system, messages, agent, model }, signal) {
  const { thinkingLevel = "low" } = settingsOf(api);
  const { text, stopReason } = await api.runtime.llm.complete({
    systemPrompt: system,
    messages,
    agentId: agent ?? undefined,
    model: model ?? undefined,
    reasoning: thinkingLevel === "inherit" ? undefined : thinkingLevel,
    purpose: "foldline.summary",
    signal,
  });
  return { text, stop: stopReason };
}

/** The model that OpenClaw itself would ask. Nothing, if it might be another agent's. */
function summarizerFor(config, settings, session) {
  if (settings.model) return { name: settings.model, window: windowOf(config, settings.model) };
  if (!session) return Object.keys(config.agents?.entries ?? {}).length > 1 ? undefined : {};
  const { modelProvider, model, contextTokens } = session.entry;
  return { name: model && modelProvider && `${modelProvider}/${model}`, window: contextTokens };
}

function windowOf(config, name) {
  const [provider, ...id] = name.split("/");
  const models = config.models?.providers?.[provider]?.models;
  return models?.find((model) => model.id === id.join("/"))?.contextWindow;
}

/** Where files may be read from, and which of them OpenClaw does not send with every request. */
function filesFor(api, config, session) {
  const { agentId, sessionKey, entry } = session;
  if (api.runtime.sandbox.resolveWorkspaceAuthority({ config, agentId, sessionKey }).sandboxed) {
    return {};
  }
  const home = api.runtime.agent.resolveAgentWorkspaceDir(config, agentId);
  const { entries, defaults } = config.agents ?? {};
  const injection = entries?.[agentId]?.contextInjection ?? defaults?.contextInjection ?? "always";
  const names = isPrivate(session) ? ["AGENTS.md", "MEMORY.md"] : ["AGENTS.md"];
  return {
    workspace: entry.spawnedCwd ?? home,
    pins: injection === "always" ? [] : names.map((name) => join(home, name)),
  };
}
