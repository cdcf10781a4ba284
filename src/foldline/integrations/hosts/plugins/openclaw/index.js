// foldline for OpenClaw: a context engine, a compaction provider and the recall tool.

import { recall, recallTool, run, toolResult } from "./bridge.js";
import { background, contextEngine, recalledInTurn } from "./engine.js";
import { complete, lentFor, settingsOf } from "./lent.js";
import { briefsOf, isIncognito, noteCompaction, sessionHolding } from "./sessions.js";

export default function register(api) {
  api.registerContextEngine("foldline", () => contextEngine(api));
  api.registerService(background(api));

  api.on("before_compaction", (_event, ctx) => noteCompaction(ctx));

  api.registerCompactionProvider({
    id: "foldline",
    label: "foldline",
    // When this throws, OpenClaw logs the reason and writes the summary itself.
    summarize: (params) => summarize(api, params),
  });

  api.registerTool(
    (ctx) => ({
      ...recallTool,
      // The brief names the tool, so it must not be hidden behind the tool search.
      catalogMode: "direct-only",
      async execute(_id, args, signal) {
        const text = await recalledInTurn(api, ctx, args);
        return text ? toolResult(text) : recall("openclaw", await briefsOf(api, ctx), args, signal);
      },
    }),
    { name: recallTool.name },
  );
}

async function summarize(api, { messages, previousSummary, customInstructions, signal }) {
  const settings = settingsOf(api);
  const session = await sessionHolding(api, messages);
  const tools = session?.entry.systemPromptReport?.tools.entries;
  const job = {
    job: "openclaw",
    messages,
    previous: previousSummary,
    instructions: customInstructions,
    model: { name: session?.entry.model, window: session?.entry.contextTokens },
    ...lentFor(api, session),
    // This process ends with the job, and with it an incognito chat's archive.
    recall: !isIncognito(session) && (tools?.some(({ name }) => name === recallTool.name) ?? true),
    repeatedTurns: settings.recentTurnsPreserve,
    repeatsRules: settings.postCompactionSections?.length > 0,
  };
  const whose = { agent: session?.agentId, model: job.summarizer?.name };
  const { text, line } = await run(job, {
    complete: (request, signal) => complete(api, { ...request, ...whose }, signal),
    signal,
  });
  api.logger.info(line);
  return text;
}
