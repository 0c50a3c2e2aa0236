- name: Remove the lab and its fleet
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the lab
      ansible.builtin.command:
        argv: [hermes-fleet, lab, down, --fleet, "{{ fleet }}"]
    - name: Delete the fleet
      ansible.builtin.file:
        path: "{{ fleet }}"
        state: absent
