apiVersion: v2
name: fairlead-agent
description: Fairlead's agent, which applies what a hub orders and keeps it there
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
