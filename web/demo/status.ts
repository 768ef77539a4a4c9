import type { Progress } from "../src/types.js";
import { create, formatBytes } from "./dom.js";

/** The line under a view that tells of its progress and errors. */
export class Status {
  private readonly box = create("div", { className: "status", role: "status" });
  private queue: Promise<unknown> = Promise.resolve();

  constructor(readonly section: HTMLElement) {
    section.append(this.box);
  }

  say(text = "", ...extras: Node[]): void {
    this.box.classList.remove("failed");
    this.box.replaceChildren(...(text ? [create("p", {}, text)] : []), ...extras);
  }

  busy(text: string, fraction?: number | null): void {
    this.say(text, create("progress", { ariaLabel: text, ...(typeof fraction === "number" && { value: fraction }) }));
  }

  readonly onProgress = ({ loaded, total }: Progress) => {
    if (loaded === total) this.busy("Compiling");
    else this.busy(`Loading: ${formatBytes(loaded)}`, total && loaded / total);
  };

  fail(error: unknown): void {
    this.say(error instanceof Error ? error.message : String(error));
    this.box.classList.add("failed");
  }

  /** Resolves when the visitor presses the button. */
  ask(label: string): Promise<unknown> {
    return new Promise((onclick) => this.box.append(create("button", { className: "primary", onclick }, label)));
  }

  /** Runs `work` after the view's earlier work, and shows its error if it fails. */
  attempt(work: () => Promise<unknown>): void {
    this.queue = this.queue.then(work).catch((error) => this.fail(error));
  }

  /** Offers to try `work` again until it succeeds. */
  async persist(work: () => unknown): Promise<void> {
    for (;;) {
      try {
        return void (await work());
      } catch (error) {
        this.fail(error);
        await this.ask("Try again");
      }
    }
  }

  /** Shows the view's controls. */
  ready(): void {
    this.say();
    this.section.querySelector(".ready")?.removeAttribute("hidden");
  }
}
