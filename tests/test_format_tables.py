"""The function table as CSV, and as a page in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import browser
import reports
from reports import mixed_job

pytestmark = pytest.mark.parallel


@pytest.mark.sanitized
def test_csv(sidelight, tmp_path):
    assert reports.as_file(sidelight, mixed_job(), tmp_path / "a.csv").read_text().splitlines() == [
        "function,file,line,library,kind,self,total,self_percent,total_percent,hottest_line,unit",
        '"dgemm","",,"libblas.so.3",native,40,85,40.0000,85.0000,,samples',
        '"asm_exc_page_fault","",,"[kernel]",kernel,30,30,30.0000,30.0000,,samples',
        '"pack","pack.c",5,"libblas.so.3",native,20,20,20.0000,20.0000,9,samples',
        '"decode","json/decoder.py",332,"json [python]",library,10,10,10.0000,10.0000,337,samples',
        '"<module>","train.py",1,"[python]",own,0,100,0.0000,100.0000,,samples',
        '"Model.fit","train.py",20,"[python]",own,0,85,0.0000,85.0000,,samples',
        '"load","train.py",12,"[python]",own,0,15,0.0000,15.0000,,samples',
    ]


@pytest.mark.sanitized
def test_csv_of_an_event_by_library(sidelight):
    options = "-f", "csv", "--by", "library", "--view", "page-faults", "--limit", 1
    assert reports.convert(sidelight, mixed_job(), *options).decode().splitlines() == [
        "library,kind,self,total,self_percent,total_percent,unit",
        '"libblas.so.3",native,700,700,100.0000,100.0000,events',
    ]


def test_the_page_sorts_and_filters(sidelight, chromium, tmp_path):
    path = reports.as_file(sidelight, mixed_job(), tmp_path / "a.table.html")
    assert path.stat().st_size < 8000
    with browser.launch(chromium) as running, browser.open_page(running, path.as_uri()) as page:
        names = page.locator("tbody tr:visible td:nth-child(3)")
        by_self = ["dgemm", "asm_exc_page_fault", "pack", "decode", "<module>", "Model.fit", "load"]
        expect(names).to_have_text(by_self)
        page.get_by_role("button", name="Total").click()
        expect(names.first).to_have_text("<module>")
        page.keyboard.press("Enter")
        expect(names.first).to_have_text("decode")
        expect(page.locator("[aria-sort=ascending]")).to_have_text("Total")
        page.get_by_role("button", name="Function").click()
        expect(names).to_have_text(sorted(by_self, key=str.lower))
        page.get_by_label("Filter").fill("BLAS")
        expect(names).to_have_text(["dgemm", "pack"])
        expect(page.get_by_role("status")).to_have_text("2 of 7")


def test_the_page_of_allocations_sorts_by_each_column(sidelight, chromium, tmp_path):
    path = tmp_path / "a.table.html"
    reports.as_file(sidelight, reports.heap_job(), path, "--view", "allocated")
    with browser.launch(chromium) as running, browser.open_page(running, path.as_uri()) as page:
        first = page.locator("tbody tr").first.locator("td")
        expect(first).to_contain_text(["64.0 MiB", "2", "Model.fit (train.py:22)", "mmap", "(8)"])
        for heading, location in (
            ("Allocations", "load"),
            ("Location", "decode"),
            ("Thread", "Model.fit"),
            ("Allocator", "decode"),
            ("Size", "Model.fit"),
        ):
            page.get_by_role("button", name=re.compile(f"^{heading}")).click()
            expect(first.nth(2)).to_contain_text(location)
