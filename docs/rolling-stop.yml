# Stops a service on one host after another, and halts at the first host that fails.
#
#   ansible-playbook -i inventory rolling-stop.yml -e gstop_port=8080 -e gstop_binary=./gstop
#
# Pick the service with gstop_port, gstop_name, gstop_dir, gstop_pid and gstop_pidfile, and change the
# 90 s with gstop_timeout, here or in the inventory.
# Add --become if the service is another user's, and --check to see what would be stopped.
- name: Stop the service, one host at a time
  hosts: all
  serial: 1
  any_errors_fatal: true
  gather_facts: false

  tasks:
    - name: Stop the service with a temporary copy of gstop
      # The copy is gone afterwards, so only a stop counts as a change, and check mode can ask gstop too.
      check_mode: false
      block:
        - name: Make a private folder
          ansible.builtin.tempfile:
            state: directory
            prefix: gstop.
            # Set this where /tmp is mounted noexec.
            path: "{{ gstop_folder | default(omit) }}"
          register: folder
          changed_when: false

        - name: Copy the static binary
          ansible.builtin.copy:
            src: "{{ gstop_binary }}"
            dest: "{{ folder.path }}/gstop"
            mode: "0700"
          changed_when: false

        - name: Run gstop
          ansible.builtin.command:
            argv: "{{ [folder.path ~ '/gstop'] + options + by_name + by_dir + by_pid + by_pidfile + by_port + mode }}"
          vars:
            options: [--json, --if-running, --fail-on-kill, --timeout, "{{ gstop_timeout | default('90s') }}"]
            by_name: "{{ ['--name', gstop_name] if gstop_name | default('') else [] }}"
            by_dir: "{{ ['--dir', gstop_dir] if gstop_dir | default('') else [] }}"
            by_pid: "{{ ['--pid', gstop_pid | string] if gstop_pid | default('') else [] }}"
            by_pidfile: "{{ ['--pidfile', gstop_pidfile] if gstop_pidfile | default('') else [] }}"
            by_port: "{{ [gstop_port | string] if gstop_port | default('') else [] }}"
            mode: "{{ ['--dry-run'] if ansible_check_mode else [] }}"
            ports: "{{ (stop.stdout | from_json).ports if stop.stdout | default('') else [] }}"
          register: stop
          # Failing is left to the next task: a host whose service was killed has also changed.
          failed_when: false
          changed_when: >-
            ports | map(attribute='processes') | flatten
            | selectattr('pid' if ansible_check_mode else 'signals') | list | length > 0

        - name: Halt unless the service stopped cleanly
          ansible.builtin.fail:
            msg: "{{ stop.stderr or stop.msg }}"
          when: stop.rc != 0

        - name: Show the warnings, such as of unanswered requests
          ansible.builtin.debug:
            msg: "{{ stop.stderr_lines }}"
          when: "'warning:' in stop.stderr"

      always:
        - name: Remove the copy
          ansible.builtin.file:
            path: "{{ folder.path }}"
            state: absent
          when: folder.path is defined
          changed_when: false
