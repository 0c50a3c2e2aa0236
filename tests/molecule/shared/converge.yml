- name: Converge with plain pyinfra
  hosts: localhost
  gather_facts: false
  tasks:
    # Molecule's idempotence step rests on this `changed_when`.
    - name: Run the deploy
      ansible.builtin.command:
        cmd: pyinfra -y --json inventory/hosts.py deploy.py
        chdir: "{{ fleet }}"
      register: run
      changed_when: (run.stdout | from_json).results.totals.success > 0
      failed_when: run.rc != 0 or (run.stdout | from_json).results.totals.hosts == 0
