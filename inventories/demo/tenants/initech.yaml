hosts: gpu[08-09]
