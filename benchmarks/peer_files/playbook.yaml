- hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.file: {path: "{{ item.path }}", mode: "{{ item.mode }}", state: directory}
      loop: "{{ directories }}"
    - ansible.builtin.copy: {src: "{{ item.source }}", dest: "{{ item.path }}", mode: "{{ item.mode }}"}
      loop: "{{ files }}"
    - ansible.builtin.file: {path: "{{ item.path }}", src: "{{ item.target }}", state: link, follow: false}
      loop: "{{ links }}"
    - ansible.builtin.systemd_service:
        name: hermes-gateway.service
        scope: user
        state: "{{ 'started' if is_running else 'stopped' }}"
