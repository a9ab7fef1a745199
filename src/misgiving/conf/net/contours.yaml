defaults: [compact, _self_]
name: contours
