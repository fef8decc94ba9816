"""The inverse question: from who linked to whom and when, how much do people weigh bonding against bridging?"""
