dependency: {name: galaxy, enabled: false}
prerun: false
driver: {name: default}
platforms:
  - name: lab1
provisioner:
  name: ansible
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    prepare: ../migration/prepare.yml
    destroy: ../shared/destroy.yml
  inventory:
    group_vars:
      all:
        fleet: ${MOLECULE_EPHEMERAL_DIRECTORY}/fleet
        lab_options: [--hand-built]
        ansible_ssh_common_args: -F ${MOLECULE_EPHEMERAL_DIRECTORY}/fleet/.lab/ssh_config
verifier:
  name: testinfra
scenario:
  test_sequence: [destroy, create, prepare, converge, side_effect, verify, destroy]
