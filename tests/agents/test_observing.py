"""Around a real agent, `exec --observe` gives each effect to its call, or says that it has none."""

from hosts import Host
from laptop import Row
from play import Act, Play
from scripted_model import ScriptedModel


def observe(host: Host, action: str, play: Play) -> None:
    """Runs the agent through a play, as the observed action `action`."""
    laptop = host.laptop
    model = ScriptedModel([play])
    with model.serving():
        host.configure(model.url)
        if action == "hooked":
            laptop.output("deedbook", "hook", "install", host.name)
        else:
            laptop.run("deedbook", "hook", "uninstall", host.name)
        laptop.wrapper = ["deedbook", "exec", "--observe", "--action", action, "--"]
        try:
            done = host.start(model.url, play.prompt)
        finally:
            laptop.wrapper = []
    assert done.returncode == 0, done.stderr


def witnesses(host: Host, name: str) -> list[Row]:
    """The actions that were seen to change a file."""
    rows = host.laptop.ask("who", str(host.laptop.checkout / name))
    return [row for row in rows if "observed" in row["bases"] and row["verbs"] != ["read"]]


def unrecorded(host: Host) -> list[Row]:
    return [row for row in host.laptop.ask("findings") if row["code"] == "unrecorded"]


def script_call(host: Host, name: str) -> Play:
    script = host.laptop.checkout / "tidy"
    host.laptop.write(script, 'rm "old/$1.txt"')
    step = host.shell("The script tidies up.", (f"sh tidy {name}", Act(name, "shell")))
    return Play(f"Please drop the {name}.", [step], "It is gone.")


def test_who_names_the_call_whose_script_deleted_a_file(host: Host) -> None:
    play = script_call(host, "menu")
    observe(host, "hooked", Play(play.prompt, [*host.other_steps(), *play.steps], "Done."))
    [call] = witnesses(host, "old/menu.txt")
    assert (call["class"], call["effect"], call["opaque"]) == ("shell", "touched", False)
    assert "sh tidy menu" in call["summary"]
    assert [row["class"] for row in witnesses(host, "oven/heat.py")] == ["edit"]
    assert unrecorded(host) == []


def test_a_call_made_with_hooks_off_is_unrecorded(host: Host) -> None:
    observe(host, "unhooked", script_call(host, "rota"))
    assert [row["action"] for row in witnesses(host, "old/rota.txt")] == ["unhooked"]
    [finding] = [row for row in unrecorded(host) if row["action"] == "unhooked"]
    assert finding["detail"].endswith(f": delete {host.laptop.checkout}/old/rota.txt")
