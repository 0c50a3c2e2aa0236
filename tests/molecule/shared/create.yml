- name: Start a container in a starter fleet
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Write the fleet
      ansible.builtin.command:
        argv: [hermes-fleet, init, "{{ fleet }}"]
    - name: Start the lab
      ansible.builtin.command:
        argv: "{{ ['hermes-fleet', 'lab', 'up', '--containers', '--fleet', fleet] + lab_options }}"
