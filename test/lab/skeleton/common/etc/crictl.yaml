runtime-endpoint: unix://${RUNTIME_SOCKET}
image-endpoint: unix://${RUNTIME_SOCKET}
timeout: 30
