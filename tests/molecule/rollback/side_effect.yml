- name: Chat with the promoted profile
  hosts: all
  gather_facts: false
  tasks:
    - name: Send a message
      ansible.builtin.raw: lab-chat "said after the migration"

- name: Roll back, twice
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Only the first time changes the host
      ansible.builtin.command:
        cmd: hermes-fleet rollback --yes --json
        chdir: "{{ fleet }}"
      register: run
      failed_when: (run.stdout | from_json).hosts.lab1.status != item
      loop: [changed, converged]
