# The paper's Amazon set-up, on the 2018 files under their published names.
#
#   decocdr fit --config configs/amazon-movies.yaml --target Movies_and_TV --out runs/amazon \
#     --events 'amazon/*_5.json.gz' --items 'amazon/meta_*.json.gz'
data:
  format: amazon2018
  domains: [Movies_and_TV, Books, Digital_Music, Clothing_Shoes_and_Jewelry]
  repeats: distinct
