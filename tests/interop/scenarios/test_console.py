"""The console, in headless Chromium, on three nodes under load."""

import json
import re
import socket
import struct
import time
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, expect

from harness.brokers import Broker
from harness.browser import SCREENSHOTS, Console, chromium
from harness.cluster import Cluster
from harness.processes import LIMIT_S, wait_until
from harness.shop import TOPICS, Shop, commit_from_the_start

pytestmark = [pytest.mark.slow, pytest.mark.ringmill_only]

HOSTILE = "<script>\"'\n"
HOSTILE_AS_SHOWN = "<script>\"'\\n"
VIEWS = ["Overview", "Shards", "Slow requests", "Topics", "Groups"]
PAGE_ROWS = 50
ABOVE_ZERO = re.compile("[1-9]")


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def cluster(new_module_cluster: Cluster) -> Iterator[Cluster]:
    new_module_cluster.start({"ringmill.shards": 4, "offsets.topic.num.partitions": 6})
    with Shop(new_module_cluster):
        yield new_module_cluster


@pytest.fixture
def console(browser: Browser, cluster: Cluster) -> Iterator[Console]:
    """Node 1's, at its overview. It may log nothing, and ask no other origin for anything."""
    console = Console(browser, cluster.nodes[1].http_port)
    console.open()
    expect(console.panel("Cluster health")).to_contain_text("Healthy")
    yield console
    console.page.close()
    assert console.logged == []
    assert [url for url in console.requested if not url.startswith(f"{console.origin}/")] == []


def send_slowly(broker: Broker, client_id: str) -> None:
    """An ApiVersions request that takes long enough to arrive to be among the slowest."""
    request = struct.pack(">hhih", 18, 0, 1, len(client_id)) + client_id.encode()
    frame = struct.pack(">i", len(request)) + request
    with socket.create_connection(("127.0.0.1", broker.port), LIMIT_S) as connection:
        connection.sendall(frame[:-1])
        time.sleep(2)
        connection.sendall(frame[-1:])
        assert connection.recv(1)


def test_ten_thousand_partitions_come_a_page_at_a_time(
    browser: Browser, new_cluster: Cluster
) -> None:
    new_cluster.start()
    with new_cluster.connect() as connection:
        for number in range(100):
            assignment = [[1 + (number + partition) % 3] for partition in range(100)]
            connection.create_topic(f"topic-{number:02}", assignment, {"min.insync.replicas": 1})
    console = Console(browser, new_cluster.nodes[1].http_port)
    page = console.page
    console.open()
    expect(console.figure("Cluster health", "Partitions")).to_have_text("10,000")

    console.go_to("Topics")
    expect(console.rows("Topics")).to_have_count(PAGE_ROWS)
    page.get_by_role("button", name="Next page").click()
    expect(console.rows("Topics").first).to_contain_text("topic-50")

    page.get_by_role("button", name="Partitions").click()
    expect(page.get_by_role("group", name="Pages")).to_contain_text("50 of 10,000")
    page.get_by_role("button", name="Last page").click()
    expect(console.rows("Partitions").last).to_contain_text("topic-99")
    expect(console.rows("Partitions")).to_have_count(PAGE_ROWS)
    assert page.locator("*").count() < 2000
    console.screenshot("many-partitions")

    page.get_by_role("searchbox").press_sequentially("TOPIC-42")
    expect(page.get_by_role("group", name="Pages")).to_contain_text(re.compile("50 of 100(?!0)"))
    expect(console.rows("Partitions").first).to_contain_text("topic-42")
    page.get_by_role("searchbox").press_sequentially("x")
    expect(console.panel("Partitions")).to_contain_text("No partition matches.")

    console.go_to("Shards")
    page.get_by_role("link", name="Shard 1").click()
    expect(console.rows("Partitions")).to_have_count(PAGE_ROWS)
    page.close()
    assert console.logged == []


def test_it_works_behind_a_password(browser: Browser, new_broker: Broker) -> None:
    new_broker.launch({"ringmill.http.credentials": "wall:secret"})
    wait_until("HTTP is on", lambda: "HTTP is on" in new_broker.end_of_output())
    console = Console(browser, new_broker.http_port)
    console.page.goto(console.origin.replace("//", "//wall:secret@"))
    expect(console.figure("Cluster health", "Brokers up")).to_have_text("1 of 1")
    console.go_to("Topics")
    console.page.get_by_role("searchbox").fill("none")
    expect(console.panel("Topics")).to_contain_text("No topic matches.")
    console.page.close()


def test_the_overview_shows_the_load_on_one_screen(console: Console) -> None:
    expect(console.figure("Cluster health", "Brokers up")).to_have_text("3 of 3")
    for label in ("In", "Out"):
        expect(console.figure("Throughput", label)).to_have_text(re.compile(r"[\d.]+ [kM]B/s"))
    expect(console.figure("Requests", "Requests")).to_have_text(ABOVE_ZERO)
    for label in ("p50", "p99"):
        expect(console.figure("Latency", label)).to_have_text(re.compile(r"[\d.]+ [µm]?s"))
    expect(console.panel("Shard load").locator(".gauge")).to_have_text([re.compile(r"\d%")] * 4)
    expect(console.panel("Slowest requests").get_by_role("listitem")).to_have_count(6)
    expect(console.panel("Consumer lag").get_by_role("listitem").first).to_contain_text("audit")

    points = 56 if SCREENSHOTS else 3
    wait_until("the chart has a line", lambda: console.line("Throughput").count("L") >= points, 0.5)
    assert console.overflow() == (0, 0)
    console.screenshot("overview")


def test_each_shard_leads_to_its_partitions(console: Console) -> None:
    console.go_to("Shards")
    expect(console.rows("Shards")).to_contain_text([re.compile(r"\d%.*B/s")] * 4)
    expect(console.rows("Disks")).to_contain_text(["Online"])
    console.screenshot("shards")

    console.page.get_by_role("link", name="Shard 2").click()
    expect(console.figure("Load", "Partitions")).to_have_text(ABOVE_ZERO)
    hosted = int(console.figure("Load", "Partitions").inner_text())
    expect(console.rows("Partitions").locator("a[href*='shard=']")).to_have_text(["2"] * hosted)
    console.screenshot("shard")


def test_slow_requests_are_filtered_opened_and_downloaded(console: Console) -> None:
    page = console.page
    console.go_to("Slow requests")
    page.get_by_label("API", exact=True).select_option("Produce")
    expect(page.locator("summary").filter(has_not_text="Produce")).to_have_count(0)
    page.get_by_role("button", name="Pause").click()
    request = page.locator("details").first
    request.locator("summary").press("Enter")
    expect(request.get_by_role("link", name="checkout")).to_be_visible()
    expect(request.get_by_role("img")).to_have_accessible_name(re.compile(r"append [\d.]+ [µm]?s"))
    expect(console.panel("Events").get_by_role("listitem").first).to_be_visible()
    console.screenshot("slow")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download trace").click()
    assert json.loads(download.value.path().read_text())["traceEvents"]


def test_a_topic_shows_the_leaders_and_isrs_that_clients_see(
    console: Console, cluster: Cluster
) -> None:
    console.go_to("Topics")
    expect(console.rows("Topics")).to_contain_text(["__consumer_offsets", *sorted(TOPICS)])
    console.screenshot("topics")

    console.page.get_by_role("link", name="orders").click()
    leaders = [str(state.leader) for _, state in sorted(cluster.leaderships("orders").items())]
    expect(console.rows("Partitions").locator(".leader")).to_have_text(leaders)
    expect(console.rows("Partitions").locator(".replica:not(.behind)")).to_have_count(3 * 12)
    console.screenshot("topic")


def test_a_group_shows_its_lag_by_partition(console: Console) -> None:
    console.go_to("Groups")
    expect(console.rows("Groups").filter(has_text="billing")).to_contain_text("Stable")
    console.screenshot("groups")

    console.page.get_by_role("link", name="audit").click()
    expect(console.figure("Summary", "Lag")).to_have_text(ABOVE_ZERO)
    expect(console.rows("Offsets")).to_have_count(TOPICS["payments"])
    _, _, lag, committed, end = console.rows("Offsets").first.locator("td").all_text_contents()
    assert (committed, lag) == ("0", end)
    console.screenshot("group")


def test_markup_in_a_client_id_and_a_group_id_stays_text(
    console: Console, cluster: Cluster
) -> None:
    page = console.page
    commit_from_the_start(cluster.bootstrap, HOSTILE, "clicks")
    send_slowly(cluster.nodes[1], HOSTILE)

    expect(console.panel("Consumer lag")).to_contain_text(HOSTILE_AS_SHOWN)
    console.go_to("Groups")
    console.panel("Groups").get_by_role("link", name="script").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Groups{HOSTILE_AS_SHOWN}")
    expect(console.rows("Offsets")).to_have_count(TOPICS["clicks"])
    expect(page.locator("body script")).to_have_count(0)

    console.go_to("Slow requests")
    page.get_by_label("Dominant stage").select_option("read")
    request = page.locator("details").filter(has_text=HOSTILE_AS_SHOWN)
    request.locator("summary").click()
    request.get_by_role("link", name="script").click()
    expect(page.locator("summary")).to_contain_text([HOSTILE_AS_SHOWN])
    expect(page.locator("summary")).to_have_count(1)
    expect(page.locator("body script")).to_have_count(0)
    console.screenshot("markup")


def test_a_refresh_keeps_the_focus_the_selection_and_the_scrolling(console: Console) -> None:
    page = console.page
    page.set_viewport_size({"width": 1280, "height": 400})
    console.open("topics?show=partitions")
    link = console.rows("Partitions").get_by_role("link", name="payments").last
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    scrolled = page.evaluate("scrollY")

    console.wait_for_refresh("partitions")
    expect(link).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "payments"
    assert page.evaluate("scrollY") == scrolled > 0


def test_every_view_fits_a_phone(console: Console) -> None:
    console.page.set_viewport_size({"width": 375, "height": 800})
    for view in VIEWS:
        console.go_to(view)
        expect(console.page).to_have_title(re.compile(view))
        expect(console.page.get_by_text("Loading…")).to_have_count(0)
        assert console.overflow()[0] == 0, view
        console.screenshot(f"phone-{view.split()[0].lower()}")


def test_the_theme_follows_the_system_until_it_is_switched(console: Console) -> None:
    page = console.page
    assert not console.is_dark()
    page.emulate_media(color_scheme="dark")
    wait_until("the page is dark", console.is_dark)

    page.get_by_role("button", name="Switch to the light theme").click()
    assert not console.is_dark()
    page.reload()
    expect(page.get_by_role("button", name="Switch to the dark theme")).to_be_visible()
    assert not console.is_dark()


def test_another_brokers_death_appears_and_clears(console: Console, cluster: Cluster) -> None:
    health = console.panel("Cluster health")
    cluster.kill(3)
    try:
        expect(health).to_contain_text("Degraded")
        expect(health).to_contain_text("Broker 3 is down")
        expect(console.panel("Brokers").get_by_role("listitem").last).to_contain_text("down")
        assert console.overflow() == (0, 0)
        console.screenshot("broker-down")

        health.get_by_role("link").first.click()
        expect(console.rows("Partitions").first).to_contain_text("Under-replicated")
        expect(console.rows("Partitions").first.locator(".behind")).to_have_text("3")
        console.screenshot("unhealthy")
    finally:
        cluster.restart(3)
    expect(console.panel("Partitions")).to_contain_text("No partition is unhealthy.")
    console.go_to("Overview")
    expect(health).to_contain_text("Healthy")


def test_its_own_nodes_death_appears_and_clears(console: Console, cluster: Cluster) -> None:
    page, health = console.page, console.panel("Cluster health")
    wait_until("the chart has a line", lambda: console.line("Requests").count("L") >= 3, 0.5)
    cluster.kill(1)
    try:
        expect(page.get_by_role("alert")).to_have_text("Node 1 is not answering")
        expect(health).to_contain_text("Unknown")
        expect(console.figure("Requests", "Requests")).to_have_text(ABOVE_ZERO)
        expect(page.get_by_role("main")).not_to_have_css("opacity", "1")
        assert console.overflow() == (0, 0)
        console.screenshot("node-down")
    finally:
        cluster.restart(1)
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(health).to_contain_text("Healthy")

    # The counters began again from zero: the line has a gap, and stays within its plot.
    wait_until(
        "the line goes on", lambda: re.search("M.*M.*L", console.line("Requests")) is not None
    )
    heights = [float(height) for height in re.findall(r",([^MLh]+)", console.line("Requests"))]
    assert 0 <= min(heights) <= max(heights) <= 1000
    console.screenshot("node-back")
    # Chromium itself logs each request that failed.
    console.logged[:] = [line for line in console.logged if "Failed to load resource" not in line]
