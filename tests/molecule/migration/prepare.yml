- name: Begin a chat with the hand-built host
  hosts: all
  gather_facts: false
  tasks:
    - name: Send a message
      ansible.builtin.raw: lab-chat "said before the migration"
