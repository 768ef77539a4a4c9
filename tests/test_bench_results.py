"""The benchmark's tables."""

import pytest

from bench.results import END, START, format_report, write_section


def result(name, mine, *peers):
    """`peers` holds each form's times in the two columns."""

    def entry(label, peer, **medians):
        times = {column: {"median": ms, "p10": ms, "p90": ms} for column, ms in medians.items()}
        return {"label": label, "peer": peer, "ms": {"run": times}}

    entries = [entry(f"ORT form{i}", {"form": i}, ort=a, ortOurWait=b) for i, (a, b) in enumerate(peers)]
    entries += [entry("webpte", None, webpte=mine)] if mine else []
    facts = {"group": "models", "measure": "latency", "adapter": "A GPU", "chrome": "Chrome 1", "failures": {}}
    return {"name": name, "entries": entries} | facts


def row(report, start):
    lines = ([cell.strip() for cell in line.strip("|").split("|")] for line in report.splitlines())
    return next((cells[1:] for cells in lines if cells[0].startswith(start)), None)


def test_each_column_takes_the_peers_fastest_form():
    report = format_report([result("one", 2, (8, 3), (4, 6)), result("two", 1, (8, 6))])
    assert row(report, "one")[2::2] == ["2.00x", "1.50x"] and row(report, "one")[-1] == "form1"
    assert row(report, "**models")[2::2] == ["4.00x", "3.00x"]


def test_a_failed_workload_leaves_its_group_without_a_mean():
    report = format_report([result("one", 2, (8, 3)), result("two", 1, (8, 6)), result("three", None, (1, 1))])
    assert row(report, "three")[0] == "failed" and row(report, "**models") is None


def test_a_lowering_is_compared_with_the_undelegated_file_in_its_own_browser():
    lowered, [twin] = result("one-xnnpack", 3) | {"group": "lowerings"}, result("one", 2)["entries"]
    lowered["entries"].append(twin | {"twin": "one"})
    assert row(format_report([result("one", 1), lowered]), "one-xnnpack")[-1] == "1.50x"


def test_only_the_marked_section_of_a_page_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{START}\nold\n{END}\nafter\n")
    write_section(page, "new")
    assert page.read_text() == f"before\n{START}\n\nnew\n\n{END}\nafter\n"
    page.write_text("no markers")
    with pytest.raises(SystemExit, match="lacks"):
        write_section(page, "new")
    assert page.read_text() == "no markers"
