temperature: {}
