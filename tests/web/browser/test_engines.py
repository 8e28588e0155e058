"""Recording, upload and playback in Firefox and WebKit, which Selenium drives."""

import base64
import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from gemdb import starter
from tests.audio.sounds import encode
from tests.conftest import need
from tests.web.browser.steps import LISTEN, SING
from tests.web.running import running

PATIENCE_SECONDS = 90
FIREFOX = {
    "media.navigator.permission.disabled": True,
    # Beyond what geckodriver turns off, so that Firefox asks no other machine for anything.
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "extensions.getAddons.cache.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.server": "",
}


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    need(found, names[0])
    return found


@contextmanager
def background(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def sound_server(stack, environment):
    """A private PulseAudio, whose microphone hears an A4. With no device, Web Audio never runs."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())  # A socket's path must be short.
    environment |= {"PULSE_SERVER": f"unix:{folder}/socket", "XDG_RUNTIME_DIR": folder}
    modules = (
        "null-sink rate=48000",
        "sine-source source_name=microphone frequency=440 rate=48000",
        f"native-protocol-unix auth-anonymous=1 socket={folder}/socket",
    )
    command = [program("pulseaudio"), "-n", "--exit-idle-time=-1", "--realtime=no"]
    command += [f"--load=module-{module}" for module in modules]
    stack.enter_context(background(*command, env=environment, stderr=subprocess.DEVNULL))
    WebDriverWait(None, PATIENCE_SECONDS, 0.1).until(lambda _: os.path.exists(f"{folder}/socket"))


def firefox(stack, environment):
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("-headless")
    for name, value in FIREFOX.items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(program("geckodriver"), env=environment)
    return webdriver.Firefox(options, service)


def webkit(stack, environment):
    driver, options = program("WebKitWebDriver"), webdriver.WebKitGTKOptions()
    browsers = glob.glob("/usr/lib/*/webkit2gtk-4.1/MiniBrowser")
    need(browsers, "WebKitGTK's MiniBrowser")
    options.binary_location = browsers[0]
    options.add_argument("--automation")
    screen = background(program("Xvfb"), "-displayfd", "1", stdout=subprocess.PIPE, text=True)
    environment["DISPLAY"] = f":{stack.enter_context(screen).stdout.readline().strip()}"
    return webdriver.WebKitGTK(options, webdriver.WebKitGTKService(driver, env=environment))


@pytest.fixture(params=[firefox, webkit])
def driver(request, tmp_path, monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    monkeypatch.setenv("SE_AVOID_STATS", "true")
    environment = os.environ | {"HOME": str(tmp_path), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with ExitStack() as stack:
        sound_server(stack, environment)
        yield stack.enter_context(request.param(stack, environment))


def test_recording_upload_and_playback(db, music, hum, driver, tmp_path):
    def element(selector):
        return driver.find_element("css selector", selector)

    def wait_for(condition):
        WebDriverWait(driver, PATIENCE_SECONDS, 0.2).until(
            lambda _: driver.execute_script(f"return {condition}"), condition
        )

    def shows(selector, text):
        wait_for(f"document.querySelector({selector!r})?.textContent.includes({text!r})")

    def plays():
        element(".best .play").click()
        wait_for("parseFloat(document.querySelector('.best line').getAttribute('x1')) > 0")
        driver.execute_script("document.querySelector('#stop').click()")  # It may be over by now.

    with running(db) as address:
        driver.set_window_size(1200, 900)
        driver.get(address)
        shows("#ideas", "Searching")
        driver.execute_script(LISTEN)
        element("#record").click()  # First the sound server's microphone.
        wait_for("notesHeard.has('A4')")

        driver.refresh()
        shows("#ideas", "Searching")
        driver.execute_script(LISTEN + SING)
        element("#record").click()
        shows("#record", "Stop and search")
        driver.execute_script("sing(arguments[0], 0, 21)", base64.b64encode(hum).decode())
        shows("#asked", "For your hum")
        shows(".best h3", "Ode to Joy")
        plays()
        assert driver.execute_script("return tones.length") > 8

        audio = starter.hum("greensleeves", seed=1)
        (tmp_path / "hum.ogg").write_bytes(encode(audio.samples, audio.rate, "ogg", "libopus"))
        element("#file").send_keys(str(tmp_path / "hum.ogg"))
        shows(".best h3", "Mine")
        plays()
        [(seconds, peak)] = driver.execute_script("return clips")
        assert seconds > 5 and peak > 0.02
