{
  name = "nonnaclaw";

  nodes.machine =
    { pkgs, ... }:
    {
      imports = [ ../../module.nix ];

      services.nonnaclaw = {
        enable = true;
        operators = [ "alice" ];
        credentials.model = "/run/model-key";
        settings = {
          models.default = {
            api = "openai";
            url = "http://127.0.0.1:8080/v1";
            model = "scripted";
            key.credential = "model";
          };
          groups.main.memory = "256m";
        };
      };

      specialisation.changed.configuration.services.nonnaclaw.settings.groups.second = { };

      users.users = {
        alice.isNormalUser = true;
        bob.isNormalUser = true;
      };
      systemd = {
        tmpfiles.rules = [ "f /run/model-key 0400 root root - made-up-key" ];
        services.model = {
          wantedBy = [ "multi-user.target" ];
          serviceConfig.ExecStart = "${pkgs.python3}/bin/python3 ${./model.py}";
        };
      };
      virtualisation.memorySize = 2048;
    };

  testScript = ''
    def run(command, group="main"):
        return machine.succeed(f"su - alice -c 'nonnaclaw chat -g {group} -m \"[[{command}]]\"'")

    def main_pid():
        return machine.succeed("systemctl show --property=MainPID nonnaclaw")

    machine.wait_for_unit("nonnaclaw.service")
    machine.wait_for_open_port(8080)

    with subtest("a message is answered from a sandbox, with the credential"):
        assert "42" in run("expr 6 + 36")

    with subtest("the sandbox has its limit, its tools, and no config"):
        assert "268435456" in run("cat /sys/fs/cgroup/memory.max")
        store = run("ls /nix/store")
        assert "coreutils" in store and "nonnaclaw-settings" not in store

    with subtest("only operators reach the daemon"):
        machine.fail("su - bob -c 'nonnaclaw status'")

    with subtest("a change of settings reloads"):
        before = main_pid()
        machine.succeed("/run/current-system/specialisation/changed/bin/switch-to-configuration test")
        assert "42" in run("expr 6 + 36", group="second")
        assert main_pid() == before
  '';
}
