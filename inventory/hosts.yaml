# yaml-language-server: $schema=../fleet.schema.json
# Add your hosts here, or try the fleet first with `hermes-fleet lab up`.
hosts:
  # alpha:
  #   groups: [assistants]              # also reads group_data/assistants.yaml
  #   ssh_hostname: alpha.example.net   # any pyinfra connection data: ssh_user, ssh_port, ssh_key ...
  #   hermes: {}                        # this host's overrides
