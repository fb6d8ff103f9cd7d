# amazon-movies.yaml with the paper's label: a review is a positive only if it has a conversion
# word. The paper names just "bought"; the other two are our choice. It needs the review files.
data:
  format: amazon2018
  domains: [Movies_and_TV, Books, Digital_Music, Clothing_Shoes_and_Jewelry]
  repeats: distinct
  conversion_words: [bought, purchased, ordered]
