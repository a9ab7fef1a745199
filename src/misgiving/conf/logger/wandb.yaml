mode: offline  # nothing leaves the machine unless this is "online"
project: misgiving
entity: null
group: null  # by default, the sweep's name
