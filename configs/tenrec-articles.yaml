# The paper's Tenrec set-up. Profiles go to the cloud, so they come from the target's file alone.
#
#   decocdr fit --config configs/tenrec-articles.yaml --target QK-article --out runs/tenrec \
#     --events 'Tenrec/Q*.csv' --items 'Tenrec/Q*.csv' --profiles Tenrec/QK-article.csv
data:
  format: tenrec
  domains: [QK-article, QK-video, QB-article, QB-video]
