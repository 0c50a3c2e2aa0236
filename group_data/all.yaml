# yaml-language-server: $schema=../fleet.schema.json
data: {hermes_lab_only: true}   # delete this line to apply your version to real hosts
hermes:
  default_profile: assistant    # lives at ~/.hermes; promoted if it is a named profile now
  home_mode: real
  profiles:
    assistant:
      display_name: Juniper
      aliases: [assistant, juniper]
      bots: [telegram]          # owns the token that it holds; copies in other profiles go
      soul: assistant.md.j2
      config:                   # these keys of config.yaml, and no others
        agent: {max_turns: 60}
      # env:
      #   OPENROUTER_API_KEY: !env OPENROUTER_API_KEY
    coder:
      aliases: [coder]
      config:
        agent: {max_turns: 120}
  gateway:
    routes:
      - {name: dev, platform: telegram, chat_id: "-10020001", profile: coder}
  desktop: {profile: assistant}
