"""A real JupyterLab on loopback, with its own folders, and Chromium to drive it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120  # seconds for any one condition, on a loaded machine
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


def until(condition):
    """Wait for `condition()` to give something, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return found


@contextmanager
def _server(folder):
    home, token = folder / "jupyter", secrets.token_hex()
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = {name: str(home / name) for name in places} | {"JUPYTER_TOKEN": token}
    settings = {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "apputils-extension/themes": {"adaptive-theme": True},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }
    for plugin, values in settings.items():
        path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={folder}"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--LanguageServerManager.autodetect=False",
        f"--LabApp.user_settings_dir={home / 'settings'}",
        f"--LabApp.workspaces_dir={home / 'workspaces'}",
    ]

    def address():
        assert process.poll() is None, (home / "log").read_text()
        for path in home.glob("*/jpserver-*.json"):
            with suppress(ValueError):  # it may be half written
                return json.loads(path.read_text())["url"]

    with (home / "log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
        try:
            yield until(address), token
        finally:
            process.terminate()
            process.wait()


@contextmanager
def notebook(folder, cells, **page_options):
    """The page of a notebook in `folder` whose `cells` have been set running."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    book = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel
    )
    nbformat.write(book, folder / "test.ipynb")
    expect.set_options(timeout=PATIENCE * 1000)
    with _server(folder) as (url, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=_QUIET)
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 1000}} | page_options)
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(f"{url}lab/tree/test.ipynb?token={token}")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
        yield page
