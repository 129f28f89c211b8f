// Loaded into pi by csa. pi has no approvals, so each tool call is put to csa as a request for input.
import { existsSync, readFileSync } from "node:fs";

export default function (pi) {
  const schemaFile = process.env.CSA_PI_SCHEMA;
  delete process.env.CSA_PI_SCHEMA;

  pi.on("session_start", (_event, context) => {
    context.ui.notify("csa:gate");
    if (context.model) {
      context.ui.notify(`csa:paid_by:${context.modelRegistry.isUsingOAuth(context.model) ? "subscription" : "api_key"}`);
    }
  });

  pi.on("tool_call", async (call, context) => {
    const question = JSON.stringify({ id: call.toolCallId, tool: call.toolName, input: call.input });
    // Without the signal, an abort would wait for the answer.
    const reply = await context.ui.input("csa:permission", question, { signal: context.signal });
    const answer = reply ? JSON.parse(reply) : { message: "csa gave no answer." };
    if (!answer.input) return { block: true, reason: answer.message };
    // For a missing file pi tries other spellings of the name, which csa has not judged.
    if (call.toolName === "read" && !existsSync(answer.input.path)) {
      return { block: true, reason: `There is no file ${answer.input.path}.` };
    }
    for (const key of Object.keys(call.input)) delete call.input[key];
    Object.assign(call.input, answer.input);
  });

  if (schemaFile) {
    pi.registerTool({
      name: "StructuredOutput",
      label: "Structured output",
      description: "Gives your final answer. Call it once, alone, when the work is done.",
      parameters: JSON.parse(readFileSync(schemaFile, "utf8")),
      execute: async () => ({ content: [{ type: "text", text: "Received." }], details: {}, terminate: true }),
    });
  }
}
