version: v1
services:
  - name: billing
    project: shop
    action: enforce
    allowed_domains:
      - pay.example.com
      - "*.cdn.example.com"
  - name: crawler
    project: shop
    action: report
default:
  action: enforce
  allowed_domains: [status.example.com]
global_allow_list: [time.example.com]
global_deny_list: [bad.example.net]
