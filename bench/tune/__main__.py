"""Search tilings for each problem, in several browsers at once, and print the best beside the rule's choice."""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Any

from webpte import Browser

HERE = Path(__file__).parent
EXACT_TIMESTAMPS = "--enable-webgpu-developer-features"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="keep the lines of problems.txt that contain one of these")
    parser.add_argument("--script", type=Path, default=HERE / "dist/search.js", help="search.ts, bundled")
    parser.add_argument("--count", type=int, default=40, help="how many tilings to try on each problem")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--output", type=Path, default=Path("artifacts/tune.json"))
    options = parser.parse_args()
    lines = (HERE / "problems.txt").read_text().splitlines()
    problems = [line for line in lines if line[0] != "#" and any(word in line for word in options.words or [""])]
    script = f"async (argument) => {{ {options.script.read_text()}; self.time = await tune.prepare(argument); }}"
    turn = Lock()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {}

    def work() -> None:
        with Browser(flags=[EXACT_TIMESTAMPS]) as browser:
            while problems:
                problem = problems.pop(0)
                browser.evaluate(script, {"problem": problem, "count": options.count})
                with turn:
                    rule, *tried = results[problem] = browser.evaluate("() => self.time()")
                    options.output.write_text(json.dumps(results))
                good = [sample for sample in tried if "error" not in sample]
                best = min(good, key=lambda sample: sample["us"], default=rule)
                choice = " ".join(map(str, best.get("choice", {}).values()))
                counts = f"of {len(good)}, {len(tried) - len(good)} wrong"
                print(f"{problem:26} rule {rule['us']:7.1f} us, best {best['us']:7.1f} ({choice}) {counts}")

    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(work) for _ in range(min(options.jobs, len(problems)))]
    for job in jobs:
        job.result()


if __name__ == "__main__":
    main()
