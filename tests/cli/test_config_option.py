import subprocess
import sys


def test_config_may_come_before_the_command_and_a_missing_version_is_said_once(tmp_path):
    (tmp_path / "shop.toml").write_text("[tables.campaigns]\n[tables.ad_groups]\n[tables.ads]\n")
    command = [sys.executable, "-m", "adindex", "--config", "shop.toml", "lookup", "dress"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (1, "adindex: There is no version yet. Run `adindex build`.\n")


def test_a_command_that_is_given_only_its_configuration_loads_no_pydantic(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "adindex", "status", "--config", "missing.toml"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "missing.toml: No such file" in ended.stderr
    assert "typer" in ended.stderr and "pydantic" not in ended.stderr
