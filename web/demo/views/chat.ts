import { byId, create, formatMs, onSubmit } from "../dom.js";
import { openGenerator } from "../generator.js";
import type { Status } from "../status.js";

const SAMPLING = { maxTokens: 256, temperature: 0.3, topP: 0.9 };

export async function chat(status: Status): Promise<void> {
  const generator = await openGenerator("chat", status);
  const [log, input] = [byId("messages"), byId<HTMLInputElement>("message")];
  let conversation: { role: string; content: string }[] = [];
  let answering: AbortController | undefined;

  function setAnswering(controller?: AbortController): void {
    answering = controller;
    byId("send").hidden = !!controller;
    byId("stop").hidden = !controller;
  }

  async function answer(content: string, { signal }: AbortController): Promise<void> {
    const reply = create("p", { className: "assistant" });
    log.append(create("p", { className: "user" }, content), reply);
    const question = [...conversation, { role: "user", content }];
    status.say();
    try {
      for await (const { text } of generator.generate(question, { ...SAMPLING, signal })) {
        reply.append(text);
        log.scrollTop = log.scrollHeight;
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    conversation = [...question, { role: "assistant", content: reply.textContent }];
    const { tokens = 0, prefillMs = 0, decodeMs = 0 } = generator.stats ?? {};
    const rate = (1000 * (tokens - 1)) / decodeMs;
    if (tokens > 1) status.say(`First token in ${formatMs(prefillMs)}, then ${rate.toFixed(1)} tokens a second.`);
  }

  onSubmit(byId("chat-form"), () => {
    if (answering) return;
    const [content, controller] = [input.value, new AbortController()];
    input.value = "";
    input.focus();
    setAnswering(controller);
    status.attempt(() => answer(content, controller).finally(setAnswering));
  });
  byId("stop").onclick = () => answering?.abort();
  byId("new-chat").onclick = () => {
    answering?.abort();
    status.attempt(async () => {
      conversation = [];
      log.replaceChildren();
      status.say();
    });
  };
}
