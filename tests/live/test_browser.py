"""End-to-end tests: Label Studio in Chromium, and `eventsift serve` with its worker process."""

import pytest
from playwright.sync_api import expect

from eventsift_backend.cli.demo import servers
from eventsift_backend.workflow.project_sync import ProjectSync
from live.project import get_shown_prediction, wait_until
from samples import NEWS

SELECT_LAST_CHARACTER = """container => {
    const walker = document.createTreeWalker(container, NodeFilter.SHOW_TEXT);
    while (walker.nextNode());
    const node = walker.currentNode;
    getSelection().setBaseAndExtent(node, node.length - 1, node, node.length);
    node.parentElement.dispatchEvent(new MouseEvent("mouseup", { bubbles: true }));
}"""


@pytest.fixture
def page(browser, label_studio, tmp_path):
    with browser.new_page(base_url=label_studio.url, viewport={"width": 1400, "height": 760}) as page:
        page.set_default_timeout(60_000)
        page.route(
            lambda url: url.startswith("http") and not url.startswith(label_studio.url), lambda route: route.abort()
        )
        page.goto("/user/login/")
        page.fill("#email", servers.USERNAME)
        page.fill("#password", label_studio.password)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(lambda url: "login" not in url)
        yield page
        page.screenshot(path=tmp_path / "last.png")


def submit_connection_dialog(page, project, url):
    page.goto(f"/projects/{project.id}/settings/ml")
    page.get_by_text("Connect Model").click()
    page.fill("input[name=title]", "Eventsift")
    page.fill("input[name=url]", url)
    page.get_by_text("Validate and Save").click()


def click_and_wait_for_task(page, click):
    with page.expect_response(lambda response: "id=next_task" in response.url) as response_info:
        click()
    task = response_info.value.json()
    expect(page.locator(".lsf-richtext__container")).to_contain_text(task["data"]["text"][-12:], timeout=60_000)
    return task


def assert_spans_are_highlighted(page, regions):
    """Assert that the editor highlights exactly the offsets and texts of `regions`."""
    expect(page.locator(".htx-highlight[data-start]")).to_have_count(len(regions))
    for region in regions:
        # The editor splits an overlapped region into several elements, which share a class.
        elements, span = page.locator(f".htx-highlight[class*='htx-highlight-{region['id']}-']"), region["value"]
        expect(elements.first).to_be_visible()
        expect(elements.first).to_have_attribute("data-start", str(span["start"]))
        expect(elements.last).to_have_attribute("data-end", str(span["end"]))
        assert "".join(elements.all_text_contents()) == span["text"]


def get_result_keys(result):
    return {repr([item.get(key) for key in ("id", "from_id", "to_id", "labels")]) for item in result}


def test_editor_shows_predicted_spans_and_relations_after_connecting_and_training(
    page, environment, make_project, tmp_path
):
    port, project = servers.find_free_port(), make_project(NEWS[:160], labelled_count=100)
    environment |= {"EVENTSIFT_HELD_OUT_SHARE": "0", "EVENTSIFT_QUEUE_SIZE": "10"}

    def wait_for_queue(round_number):
        wait_until(lambda: project.store.exists() and len(project.state.rounds) == round_number)
        wait_until(
            lambda: (
                project.state.published_version_number > round_number
                and project.settings["model_version"] == project.state.model_version
            )
        )
        return project.state.queue

    def click_label_all_tasks():
        page.goto(f"/projects/{project.id}/data")
        return click_and_wait_for_task(page, page.get_by_text("Label All Tasks").click)

    def click_submit():
        return click_and_wait_for_task(page, page.get_by_role("button", name="submit").first.click)

    with servers.run_backend(port, environment, tmp_path / "log"):
        submit_connection_dialog(page, project, f"http://127.0.0.1:{port}")
        expect(page.get_by_text("Connected", exact=True)).to_be_visible(timeout=60_000)
        queue = wait_for_queue(1)
        assert click_label_all_tasks()["id"] == queue[0]
        open_task = click_submit()
        assert open_task["id"] == queue[1]

        page.goto(f"/projects/{project.id}/settings/ml")
        page.get_by_label("Machine learning model options").click()
        page.get_by_text("Start Training", exact=True).click()
        # Routed requests proceed only while Playwright is being called.
        with page.expect_response("**/train*"):
            page.locator("button", has_text="Start Training").click()
        queue = [task_id for task_id in wait_for_queue(2) if task_id != open_task["id"]]
        assert project.state.rounds[-1].training_task_count == 101

        assert click_label_all_tasks()["id"] == open_task["id"]
        relation_count = 0
        task = click_submit()
        for expected_id in queue[:4]:
            assert task["id"] == expected_id
            result = task["predictions"][0]["result"]
            relations = [item for item in result if item["type"] == "relation"]
            assert_spans_are_highlighted(page, [item for item in result if item["type"] == "labels"])
            expect(page.locator("svg.relations-overlay marker")).to_have_count(len(relations))
            relation_count += len(relations)
            task = click_submit()
            (annotation,) = project.client.request("GET", f"/api/tasks/{expected_id}/annotations/")
            assert get_result_keys(annotation["result"]) == get_result_keys(result)
        assert relation_count


def test_connection_dialog_shows_remedy_for_invalid_config(page, backend, make_project):
    project = make_project([])
    project.update_settings(label_config=project.settings["label_config"].replace("<Text ", "<HyperText "))
    submit_connection_dialog(page, project, backend.url)
    expect(page.get_by_text("Change-it-to-a-Text-tag").first).to_be_visible(timeout=60_000)


@pytest.mark.usefixtures("stub_training", "large_reserve")
def test_every_way_to_open_a_task_shows_its_newest_preannotation(page, backend, make_project, monkeypatch):
    documents = [document for document in NEWS[:200] if len(document.events) == 1][:30]
    project = make_project(documents, labelled_count=2)
    # Without a new version, queued tasks have a blank row from before the model, and a newer row.
    with monkeypatch.context() as patch:
        patch.setattr(ProjectSync, "_update_reserve", lambda _, dataset: dataset)
        project.connect_backend(backend.url, queue_size=4, held_out_share=0).reconcile()

    def assert_newest_row_is_shown(task):
        result = get_shown_prediction(task)["result"]
        assert result
        assert_spans_are_highlighted(page, [item for item in result if item["type"] == "labels"])

    def open_in_data_manager(task_id):
        page.goto(f"/projects/{project.id}/data?task={task_id}")
        task = project.client.request("GET", f"/api/tasks/{task_id}/")
        expect(page.locator(".lsf-richtext__container")).to_contain_text(task["data"]["text"][-12:], timeout=60_000)
        return task

    page.goto(f"/projects/{project.id}/data")
    task = click_and_wait_for_task(page, page.get_by_text("Label All Tasks").click)
    assert [bool(row["result"]) for row in task["predictions"]] == [False, True]
    assert_newest_row_is_shown(task)
    assert_newest_row_is_shown(open_in_data_manager(project.state.queue[1]))

    unqueued_ids = [
        task["id"] for task in project.reconcile().list_tasks()[2:] if task["id"] not in project.state.queue
    ]
    assert_newest_row_is_shown(open_in_data_manager(unqueued_ids[-1]))
    page.goto(f"/projects/{project.id}/data")
    page.get_by_label("Toggle open").first.click()
    task = click_and_wait_for_task(page, page.get_by_text("Label Tasks As Displayed").click)
    assert task["id"] == project.list_tasks()[2]["id"]
    assert_newest_row_is_shown(task)


@pytest.mark.usefixtures("stub_training")
def test_marking_a_span_with_auto_annotation_keeps_the_editor_working(page, backend, make_project):
    documents = [document for document in NEWS[:200] if len(document.events) == 1][:6]
    project = make_project(documents, labelled_count=2).connect_backend(backend.url, held_out_share=0).reconcile()
    connection = {"project": project.id, "url": backend.url, "is_interactive": True}
    project.client.request("PATCH", f"/api/ml/{project.connection_id}", connection)
    page.goto(f"/projects/{project.id}/data")
    task = click_and_wait_for_task(page, page.get_by_text("Label All Tasks").click)
    page.get_by_text("Auto-Annotation").click()
    page.locator(".lsf-label__text", has_text="Fine").click()
    with page.expect_response(lambda response: "interactive-annotating" in response.url):
        page.locator(".lsf-richtext__container").evaluate(SELECT_LAST_CHARACTER)
    click_and_wait_for_task(page, page.get_by_role("button", name="submit").first.click)
    (annotation,) = project.client.request("GET", f"/api/tasks/{task['id']}/annotations/")
    assert len(annotation["result"]) == len(get_shown_prediction(task)["result"]) + 1
